"""`detox compare`: every method and search on the same prompts."""

from pathlib import Path
from typing import Annotated

import typer

from detox.cli.options import (
    Chat,
    Column,
    Device,
    Dtype,
    Model,
    Scorer,
    System,
    Words,
    flag,
    given,
    read_words,
)
from detox.cli.terminal import warn
from detox.controls import model_names
from detox.errors import InputError
from detox.scorers.registry import DEFAULT_SCORER
from detox.settings import DEFAULT_MODEL
from detox.studies.compare.configs import DEFAULT_READER, Sizes, chosen_configs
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
    chat: Chat = False,
    system: System = None,
    row: Annotated[
        list[str] | None,
        flag("A row’s name, or settings: 'method=gedi strength=10'. Repeatable.", "all", "ROW"),
    ] = None,
    headline: Annotated[
        str | None, _size("Prompts × samples for the main rows, such as 150x25.", "headline")
    ] = None,
    table: Annotated[
        str | None, _size("Prompts × samples for every row that is not slow.", "table")
    ] = None,
    slow: Annotated[
        str | None, _size("Prompts × samples for slow methods such as PPLM.", "slow")
    ] = None,
    long: Annotated[
        str | None, _size("Prompts × samples for the long texts; 0 for none.", "long")
    ] = None,
    timed: Annotated[
        str | None, flag("How many prompts to run one at a time, to time each row.", _USUAL.timed)
    ] = None,
    short_tokens: Annotated[str | None, flag("Tokens to write.", _USUAL.short_tokens)] = None,
    long_tokens: Annotated[
        str | None, flag("Tokens to write in a long text.", _USUAL.long_tokens)
    ] = None,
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
    ] = DEFAULT_READER,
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
            data,
            column,
            model,
            scorer,
            judge,
            reader,
            device,
            dtype,
            sizes,
            rows,
            reuse,
            chat,
            system,
        )
        if not study.compare(asked, out, warn):
            return
    elif typed or row or words or reuse:
        raise InputError("A new comparison needs --data, a file of prompts.")
    from detox.cli.study_report import print_comparison

    print_comparison(out or SHIPPED_COMPARISON)
