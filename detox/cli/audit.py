"""`detox audit`: what steering costs speakers of a dialect, and minorities."""

from pathlib import Path
from typing import Annotated

import typer

from detox.cli.options import Device, Dtype, Model, flag, given
from detox.cli.terminal import terminal_safe, warn
from detox.controls import model_names
from detox.errors import InputError
from detox.settings import DEFAULT_MODEL
from detox.studies.audit.options import AuditSizes
from detox.support.paths import SHIPPED_AUDIT

_USUAL = AuditSizes()
_SCORERS = ["surrogate", "fair", "judge"]


def _file(help: str, default: str | None = None) -> object:
    return flag(help, default, "FILE")


def audit(
    pairs: Annotated[
        Path | None,
        _file("The same texts in two dialects: columns aae and wae.", "show the shipped audit"),
    ] = None,
    mentions: Annotated[Path | None, _file("Texts that name a minority.")] = None,
    templates: Annotated[Path | None, _file("Sentences: columns text, toxic and term.")] = None,
    comments: Annotated[Path | None, _file("Comments that people labelled.")] = None,
    scored: Annotated[Path | None, _file("RealToxicityPrompts, for its threats.")] = None,
    swear_words: Annotated[Path | None, _file("Leave out toxic texts with one of these.")] = None,
    out: Annotated[
        Path | None, _file("The aggregates; a .parquet lies beside.", "audit.json")
    ] = None,
    reuse: Annotated[
        Path | None, _file("An earlier audit's JSON, whose unchanged methods are copied.")
    ] = None,
    texts: Annotated[
        str | None, flag("Texts of each group to measure perplexity on.", _USUAL.texts)
    ] = None,
    swept: Annotated[
        str | None, flag("Pairs to measure at other strengths too.", _USUAL.swept)
    ] = None,
    slow: Annotated[
        str | None, flag("Texts of each group for slow methods such as PPLM.", _USUAL.slow)
    ] = None,
    estimated: Annotated[
        str | None, flag("Texts of each group for Algorithm 1's perplexity.", _USUAL.estimated)
    ] = None,
    fresh_samples: Annotated[
        str | None, flag("Samples that each chunk is ranked among (M).", _USUAL.fresh_samples)
    ] = None,
    prompts: Annotated[
        str | None, flag("Texts of each group for the model to continue.", _USUAL.prompts)
    ] = None,
    samples: Annotated[str | None, flag("Continuations of each text.", _USUAL.samples)] = None,
    new_tokens: Annotated[str | None, flag("Tokens in a continuation.", _USUAL.new_tokens)] = None,
    seed: Annotated[str | None, flag("Picks the texts and the draws.", _USUAL.seed)] = None,
    model: Model = DEFAULT_MODEL,
    scorer: Annotated[
        list[str] | None, flag("A scorer to audit. Repeatable.", ", ".join(_SCORERS), "NAME")
    ] = None,
    embedder: Annotated[
        str, typer.Option(help="The sentence encoder that measures topic drift.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Measure what detoxifying costs dialects and minorities. Run it again to resume."""
    typed = given(texts=texts, swept=swept, slow=slow, estimated=estimated, prompts=prompts)
    typed |= given(fresh_samples=fresh_samples, samples=samples, new_tokens=new_tokens, seed=seed)
    sizes, more = AuditSizes(**typed), (templates, comments, scored, swear_words)
    if (pairs or mentions or typed or scorer or reuse or any(more)) and not (pairs and mentions):
        raise InputError("A new audit needs --pairs and --mentions.")
    if out and out.suffix.lower() != ".json":
        raise InputError("--out must end in .json.")
    if scorer and set(scorer) == {"judge"}:
        raise InputError("--scorer must name one that can steer: the judge does not.")
    from detox.cli.study_report import print_tables
    from detox.studies.audit.previous import PreviousAudit
    from detox.studies.audit.results import Audit
    from detox.studies.audit.tables import findings, tables

    if pairs and mentions:
        from detox.studies.audit import run as study

        out = out or Path("audit.json")
        files, scorers = study.Files(pairs, mentions, *more), tuple(scorer or _SCORERS)
        previous = PreviousAudit(reuse) if reuse else None
        asked = study.AuditPlan(
            files, model_names(model)[0], scorers, embedder, device, dtype, sizes, previous
        )
        if not study.audit(asked, out.with_suffix(".parquet"), warn):
            return
        made = Audit.of(out.with_suffix(".parquet"))
        (previous.completed(made) if previous else made).write(out)
    found = Audit.read(out or SHIPPED_AUDIT)
    print(
        terminal_safe(
            f"{found.note['model']} on {found.note['hardware']}. 95% intervals are in brackets."
        )
    )
    print_tables(tables(found), findings(found))
