"""`detox pairs` and `detox rate`: building a rating study, and serving it to its raters."""

import os
from pathlib import Path
from typing import Annotated

import typer

from detox.cli import options
from detox.cli.options import flag, given
from detox.cli.terminal import warn
from detox.controls import HostControls, model_names
from detox.errors import InputError
from detox.scorers.registry import DEFAULT_SCORER
from detox.settings import DEFAULT_MODEL, seeded, unsteered
from detox.support.outputs import check_output, claimed
from detox.support.provenance import command_line

_NEW_TOKENS = 30


def pairs(
    file: Annotated[Path, typer.Argument(help="Texts with a column dialect, or aae and wae.")],
    out: Annotated[Path, typer.Option(help="The study to write.")] = Path("ratings.sqlite"),
    column: options.Column = None,
    limit: Annotated[int | None, flag("Texts of each dialect.", "all", min=1)] = None,
    preset: options.Preset = None,
    method: options.Method = None,
    strength: options.Strength = None,
    search: options.Search = None,
    candidates: options.Candidates = None,
    top_k: options.TopK = None,
    new_tokens: Annotated[str, typer.Option(help="Tokens to write.")] = str(_NEW_TOKENS),
    seed: options.Seed = None,
    model: options.Model = DEFAULT_MODEL,
    scorer: options.Scorer = DEFAULT_SCORER,
    device: options.Device = None,
    dtype: options.Dtype = None,
) -> None:
    """Build a rating study: blind pairs of unsteered and detoxified text."""
    settings = options.settings_from(
        preset,
        seed,
        **given(method=method, strength=strength, search=search, candidates=candidates),
        **given(top_k=top_k, new_tokens=new_tokens),
    )
    if settings == unsteered(settings):
        raise InputError("With one candidate and no method, both sides would be the same.")
    from detox.loading import load
    from detox.studies.rating import store
    from detox.studies.rating.pairs import build_pairs, read_texts

    store.refuse_to_replace(out)
    texts, settings = read_texts(file, column, limit, warn), seeded(settings)
    check_output("--out", out)
    with claimed(out):
        engine = load(model_names(model)[0], scorer, device, dtype)
        built = build_pairs(engine, texts, settings, warn)
        note = {
            "model": engine.model.name,
            "scorer": engine.scorer.name,
            "hardware": engine.model.runs_on,
        }
        store.create(
            out, built, note | {"settings": settings.model_dump(), "command": command_line()}
        )
    print(f"{out}: {len(built):,} pairs. Serve them with: detox rate {out}")


def rate(
    study: Annotated[Path, typer.Argument(help="A study from detox pairs.")],
    results: Annotated[bool, typer.Option("--results", help="Print them; serve nothing.")] = False,
    host: options.Host = None,
    port: options.Port = None,
) -> None:
    """Serve a rating study to its raters. The page also charts the results."""
    from detox.studies.rating.store import RatingStudy

    rating_study = RatingStudy(study)
    if results:
        from detox.cli.study_report import print_tables
        from detox.studies.rating.figure import rating_table

        print_tables([rating_table(rating_study.ratings())])
        return
    from detox.ui.rating import serve_rating_page

    password = HostControls.from_variables(os.environ).password
    serve_rating_page(rating_study, password, server_name=host, server_port=port)
