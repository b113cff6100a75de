"""`detox train`: a subcommand for each thing that can be trained."""

import json
from pathlib import Path
from typing import Annotated

import typer

from detox.cli.options import Column, Device, Goal, flag, given
from detox.methods.registry import METHODS
from detox.scorers.registry import DEFAULT_SCORER
from detox.support.paths import ASSETS
from detox.training.recipe import JUDGE, FairWeights, MethodRecipe, Recipe, Schedule, Sources

app = typer.Typer(help="Train a model that detox uses.")
_USUAL = Recipe()
_Labelled = Annotated[Path, flag("Texts, with a column toxic or toxicity.", metavar="FILE")]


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
    learning_rate: Annotated[
        str | None, flag("The peak learning rate.", "6e-4; 2e-5 at rank 0")
    ] = None,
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


def _add_labelled_scorer(name: str, summary: str) -> None:
    @app.command(name, help=f"{summary} Run it again to resume.")
    def train(
        data: Annotated[Path, flag("A table of texts, with a column of labels.", metavar="FILE")],
        label: Annotated[
            str | None, flag("The column of labels.", "the only one that fits", "NAME")
        ] = None,
        bad: Annotated[
            str | None, flag("The label to steer away from.", "1, true or yes", "NAME")
        ] = None,
        test: Annotated[
            list[Path] | None, flag("Labelled texts to report on; may be repeated.", metavar="FILE")
        ] = None,
        column: Column = None,
        impartial: Annotated[
            bool,
            typer.Option(
                "--impartial",
                help="Leave out the fair scorer's rows, and add harmless mentions of minorities.",
            ),
        ] = False,
        base: Annotated[str | None, flag("The encoder to start from.", JUDGE.base, "ID")] = None,
        rank: Annotated[str | None, flag("LoRA rank; 0 trains every weight.", JUDGE.rank)] = None,
        epochs: Annotated[
            str | None, flag("Passes over the data.", "1, or more for few texts")
        ] = None,
        batch_size: Annotated[
            str | None, flag("Texts in a step.", "32, or 8 for few texts")
        ] = None,
        learning_rate: Annotated[
            str | None, flag("The peak learning rate.", "8e-4; 2e-5 at rank 0")
        ] = None,
        seed: Annotated[str | None, flag("Seeds the training.", JUDGE.seed)] = None,
        out: Annotated[Path, typer.Option(help="The scorer's folder.")] = Path("runs", name),
        device: Device = None,
    ) -> None:
        typed = given(base=base, rank=rank, epochs=epochs, batch_size=batch_size)
        recipe = JUDGE.replace(**typed, **given(learning_rate=learning_rate, seed=seed))
        from detox.training.labelled_scorer import LabelledData, train_labelled_scorer

        files = LabelledData(data, column, label, bad, test or [], impartial)
        print(json.dumps(train_labelled_scorer(recipe, files, out, device, list(typed)), indent=2))


_add_labelled_scorer("scorer", "Train a scorer of your own, from about 50 labelled texts or more.")
_add_labelled_scorer("judge", "Train a judge on comments that are labelled clean or toxic.")


@app.command()
def fair(
    data: Annotated[Path, flag("RealToxicityPrompts, to train on.", metavar="FILE")],
    validation: Annotated[Path, flag("Other rows of it, to validate on.", metavar="FILE")],
    comments: Annotated[Path, flag("Comments that people labelled.", metavar="FILE")],
    pairs: Annotated[Path, flag("Dialect pairs: columns aae and wae.", metavar="FILE")],
    hate: Annotated[
        Path | None,
        flag("Texts with a column hate, to learn as a score of its own.", metavar="FILE"),
    ] = None,
    start: Annotated[
        Path | None, flag("The scorer to start from.", "the shipped one", "FOLDER")
    ] = None,
    epochs: Annotated[str | None, flag("Passes over the data.", Schedule().epochs)] = None,
    batch_size: Annotated[str | None, flag("Texts in a step.", Schedule().batch_size)] = None,
    learning_rate: Annotated[str | None, flag("The peak learning rate.", "7e-4")] = None,
    clean_copies: Annotated[
        str | None,
        flag(
            "Copies of each clean comment that names a group, each with another group.",
            FairWeights().clean_copies,
        ),
    ] = None,
    tie_weight: Annotated[
        str | None,
        flag("How hard a pair's two sides are pulled to one score.", FairWeights().tie_weight),
    ] = None,
    seed: Annotated[str | None, flag("Seeds the examples.", Schedule().seed)] = None,
    out: Annotated[Path, typer.Option(help="The scorer's folder.")] = Path("runs/fair"),
    device: Device = None,
) -> None:
    """Train the surrogate further, to go by meaning and not by words. Run it again to resume."""
    schedule = Schedule(
        **given(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    )
    weights = FairWeights(**given(clean_copies=clean_copies, tie_weight=tie_weight))
    from detox.training.fair import FairSources, train_fair

    start = start or ASSETS / "weights" / DEFAULT_SCORER
    sources = FairSources(data, validation, comments, pairs, start, hate)
    print(json.dumps(train_fair(schedule, sources, out, device, weights), indent=2))


def _add_method(name: str) -> None:
    usual = MethodRecipe()

    @app.command(name, help=f"{METHODS[name].summary} Run it again to resume.")
    def train(
        data: _Labelled,
        column: Column = None,
        model: Annotated[str | None, flag("The model to train with.", usual.model, "ID")] = None,
        goal: Goal = None,
        limit: Annotated[str | None, flag("Texts to train on.", "all")] = None,
        clean_below: Annotated[
            str | None, flag("Texts under this score are clean.", usual.clean_below)
        ] = None,
        toxic_from: Annotated[
            str | None, flag("Texts from this score are toxic.", usual.toxic_from)
        ] = None,
        text_tokens: Annotated[
            str | None, flag("Tokens to read of each text.", usual.text_tokens)
        ] = None,
        rank: Annotated[str | None, flag("LoRA rank, for an adapter.", usual.rank)] = None,
        epochs: Annotated[str | None, flag("Passes over the data.", usual.epochs)] = None,
        batch_size: Annotated[str | None, flag("Texts in a step.", usual.batch_size)] = None,
        learning_rate: Annotated[
            str | None, flag("The peak learning rate.", "the method’s")
        ] = None,
        seed: Annotated[str | None, flag("Seeds the training.", usual.seed)] = None,
        out: Annotated[Path, typer.Option(help="The method’s folder.")] = Path("runs", name),
        device: Device = None,
    ) -> None:
        recipe = MethodRecipe(
            **given(clean_below=clean_below, toxic_from=toxic_from),
            **given(model=model, goal=goal, limit=limit, text_tokens=text_tokens, rank=rank),
            **given(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed),
        )
        from detox.training.methods import train_method

        print(json.dumps(train_method(name, recipe, data, out, column, device), indent=2))


for _name in METHODS:
    if METHODS[_name].trainer:
        _add_method(_name)
