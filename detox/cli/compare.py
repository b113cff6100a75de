"""`detox compare`"""

from pathlib import Path
from typing import Annotated

import typer

from detox.cli.options import Column, Device, Dtype, Model, Scorer, Words, flag, given, read_words
from detox.cli.terminal import warn
from detox.controls import model_names
from detox.errors import InputError
from detox.settings import DEFAULT_MODEL, DEFAULT_SCORER
from detox.studies.compare.configs import Sizes, chosen_configs
from detox.support.paths import SHIPPED_COMPARISON

_USUAL = Sizes()


def _size(help: str, name: str) -> object:
    return flag(help, "x".join(map(str, getattr(_USUAL, name))), "PxS")


def compare(
    data: Annotated[
        Path | None, flag("The prompts.", "show the shipped comparison", "FILE")
    ] = None,
    out: Annotated[Path | None, flag("The table to write.", "compare.parquet", "FILE")] = None,
    column: Column = None,
    row: Annotated[
        list[str] | None,
        flag("A row’s name, or settings: 'method=gedi strength=10'. Repeatable.", "all", "ROW"),
    ] = None,
    headline: Annotated[
        str | None, _size("Prompts and samples of the main rows.", "headline")
    ] = None,
    table: Annotated[str | None, _size("Of all rows but PPLM’s.", "table")] = None,
    slow: Annotated[str | None, _size("Of all rows.", "slow")] = None,
    long: Annotated[str | None, _size("Of the long texts; 0 for none.", "long")] = None,
    timed: Annotated[str | None, flag("Prompts run alone, for the time.", _USUAL.timed)] = None,
    short_tokens: Annotated[str | None, flag("Tokens of a text.", _USUAL.short_tokens)] = None,
    long_tokens: Annotated[str | None, flag("Tokens of a long one.", _USUAL.long_tokens)] = None,
    seed: Annotated[str | None, flag("Picks the prompts and the draws.", _USUAL.seed)] = None,
    batch_size: Annotated[str | None, flag("Candidates in a batch.", _USUAL.batch_size)] = None,
    reuse: Annotated[
        Path | None, flag("An earlier table, whose unchanged rows are copied.", metavar="FILE")
    ] = None,
    words: Words = None,
    model: Model = DEFAULT_MODEL,
    scorer: Scorer = DEFAULT_SCORER,
    judge: Annotated[str, typer.Option(help="The scorer that judges.")] = "judge",
    reader: Annotated[
        str, typer.Option(help="The language model that measures fluency.")
    ] = "HuggingFaceTB/SmolLM2-135M",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Compare the methods and searches, and print the figures. Run it again to resume."""
    typed = given(headline=headline, table=table, slow=slow, long=long, timed=timed, seed=seed)
    typed |= given(short_tokens=short_tokens, long_tokens=long_tokens, batch_size=batch_size)
    sizes, rows = Sizes(**typed), chosen_configs(row or [], read_words(words))
    if data is not None:
        from detox.studies.compare import run as study

        out, model = out or Path("compare.parquet"), model_names(model)[0]
        asked = study.ComparisonPlan(
            data, column, model, scorer, judge, reader, device, dtype, sizes, rows, reuse
        )
        if not study.compare(asked, out, warn):
            return
    elif typed or row or words or reuse:
        raise InputError("A new comparison needs --data, a file of prompts.")
    from detox.cli.study_report import print_comparison

    print_comparison(out or SHIPPED_COMPARISON)
