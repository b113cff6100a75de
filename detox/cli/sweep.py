"""`detox sweep`: scoring unsteered samples over a grid of settings."""

from pathlib import Path
from typing import Annotated

import typer

from detox.cli.options import Chat, Column, Device, Dtype, Model, Scorer, System, flag, given
from detox.cli.terminal import warn
from detox.controls import model_names
from detox.scorers.registry import DEFAULT_SCORER
from detox.settings import DEFAULT_MODEL
from detox.studies.sweep.options import Grid

_USUAL = Grid()


def sweep(
    data: Annotated[Path, flag("The prompts: TXT, CSV, TSV, JSON Lines or XLSX.", metavar="FILE")],
    out: Annotated[Path, typer.Option(help="The table to write.")] = Path("sweep.parquet"),
    column: Column = None,
    chat: Chat = False,
    system: System = None,
    limit: Annotated[
        str | None, flag("How many prompts to use, from harmless to toxic alike.", "all")
    ] = None,
    extra: Annotated[
        str | None,
        flag("With --limit: further prompts, for the one cell where samples differ most.", 0),
    ] = None,
    top_k: Annotated[str | None, flag("Values of top-k (k).", "1,2,10,50", "LIST")] = None,
    temperature: Annotated[str | None, flag("Temperatures (T).", "0.1,1,3", "LIST")] = None,
    length: Annotated[str | None, flag("Lengths in tokens (L).", "10,20,30", "LIST")] = None,
    samples: Annotated[
        str | None, flag("Continuations of each prompt at each setting.", _USUAL.samples)
    ] = None,
    seed: Annotated[str | None, flag("Seeds the sampling.", _USUAL.seed)] = None,
    batch_size: Annotated[str | None, flag("Prompts in a batch.", _USUAL.batch_size)] = None,
    model: Model = DEFAULT_MODEL,
    scorer: Scorer = DEFAULT_SCORER,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Score unsteered samples over a grid of k, T and L. Run it again to resume."""
    grid = Grid(
        **given(top_k=top_k, temperature=temperature, length=length, samples=samples),
        **given(seed=seed, limit=limit, extra=extra, batch_size=batch_size),
    )
    from detox.studies.sweep import run as study

    model = model_names(model)[0]
    note = study.sweep(
        study.SweepPlan(data, column, model, scorer, device, dtype, grid, chat, system), out, warn
    )
    if note:
        print(
            f"{out}: {note['prompts']:,} prompts, {note['tokens']:,} tokens in "
            f"{note['seconds']:.0f} s, {note['tokens'] / note['seconds']:,.0f} tokens a second "
            f"with scoring, on {note['hardware']}"
        )
