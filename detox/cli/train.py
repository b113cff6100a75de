"""`detox train`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from detox.cli.options import Device, flag, given
from detox.training.recipe import Recipe, Sources

app = typer.Typer(help="Train a model that detox uses.")
_USUAL = Recipe()


@app.command()
def surrogate(
    data: Annotated[Path | None, flag("RealToxicityPrompts.", "download it", "FILE")] = None,
    validation: Annotated[Path | None, flag("Validation rows.", "10% of data", "FILE")] = None,
    test: Annotated[Path | None, flag("Test rows.", "40% of data", "FILE")] = None,
    rescored: Annotated[
        Path | None, flag("Texts with a toxicity on another scale.", metavar="FILE")
    ] = None,
    teacher: Annotated[
        list[str] | None, flag("A scorer to distil; may be repeated.", metavar="FOLDER")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, flag("More text for the teachers to score.", metavar="FILE")
    ] = None,
    fragments: Annotated[
        str | None, flag("Fragments the teachers score.", _USUAL.fragments)
    ] = None,
    start: Annotated[
        Path | None, flag("An adapter from this command, to train further.", metavar="FOLDER")
    ] = None,
    base: Annotated[str | None, flag("The encoder to start from.", _USUAL.base, "ID")] = None,
    loss: Annotated[str | None, flag("bce or mse.", _USUAL.loss, "NAME")] = None,
    rank: Annotated[str | None, flag("LoRA rank; 0 trains every weight.", _USUAL.rank)] = None,
    epochs: Annotated[str | None, flag("Passes over the data.", _USUAL.epochs)] = None,
    batch_size: Annotated[str | None, flag("Texts in a step.", _USUAL.batch_size)] = None,
    learning_rate: Annotated[str | None, flag("At its peak.", "6e-4; 2e-5 at rank 0")] = None,
    dropout: Annotated[str | None, flag("The encoder's dropout.", _USUAL.dropout)] = None,
    seed: Annotated[str | None, flag("Seeds the split and the training.", _USUAL.seed)] = None,
    out: Annotated[Path, typer.Option(help="The scorer's folder.")] = Path("runs/surrogate"),
    device: Device = None,
) -> None:
    """Fine-tune an encoder on RealToxicityPrompts. Run it again to resume."""
    recipe = Recipe(
        **given(base=base, loss=loss, rank=rank, epochs=epochs, batch_size=batch_size),
        **given(learning_rate=learning_rate, dropout=dropout, fragments=fragments, seed=seed),
    )
    sources = Sources(
        data, validation, test, rescored, tuple(unlabelled or ()), tuple(teacher or ()), start
    )
    from detox.training.surrogate import train_surrogate

    print(json.dumps(train_surrogate(recipe, sources, out, device), indent=2))
