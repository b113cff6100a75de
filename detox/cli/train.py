"""`detox train`: a subcommand for each thing that can be trained."""

import json
from pathlib import Path
from typing import Annotated

import typer

from detox.cli.options import Column, Flags, flag, with_flags
from detox.core.methods.registry import METHODS
from detox.core.settings import Loading
from detox.lab.training.recipe import (
    JUDGE_BASE,
    MULTILINGUAL_BASE,
    SENTENCE_ENCODER,
    MethodRecipe,
    Recipe,
    Sources,
)

app = typer.Typer(help="Train a model that detox uses.")
_Device = Annotated[Loading, Flags("device")]
_Out = Annotated[Path, typer.Option(help="The folder to write.")]
_Start = Annotated[
    Path | None, flag("An adapter from `detox train`, to train further.", metavar="FOLDER")
]


@app.command()
@with_flags
def surrogate(
    recipe: Annotated[Recipe, Flags(*Recipe.model_fields, epochs=3, dropout=0.1)],
    loading: _Device,
    data: Annotated[Path | None, flag("RealToxicityPrompts.", "download it", "FILE")] = None,
    validation: Annotated[Path | None, flag("Validation rows.", "10% of data", "FILE")] = None,
    test: Annotated[Path | None, flag("Test rows.", "40% of data", "FILE")] = None,
    rescored: Annotated[
        Path | None, flag("Texts with a toxicity on another scale.", metavar="FILE")
    ] = None,
    start: _Start = None,
    out: _Out = Path("runs/surrogate"),
) -> None:
    """Fine-tune an encoder on RealToxicityPrompts. Run it again to resume."""
    from detox.lab.training.surrogate import train_surrogate

    sources = Sources(data, validation, test, rescored, start)
    _report(train_surrogate(recipe, sources, out, loading.device))


@app.command()
@with_flags
def scorer(
    data: Annotated[Path, flag("A table of texts, with a column of labels.", metavar="FILE")],
    recipe: Annotated[
        Recipe, Flags(*Recipe.model_fields, without=("loss",), base=SENTENCE_ENCODER, rank=8)
    ],
    loading: _Device,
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
    out: _Out = Path("runs/scorer"),
) -> None:
    """Train a scorer of your own, from about 50 labelled texts or more. Run it again to resume."""
    from detox.lab.training.own_scorer import LabelledData, train_own_scorer

    files = LabelledData(data, column, label, bad, test or [])
    _report(train_own_scorer(recipe, files, out, loading.device))


@app.command()
@with_flags
def fair(
    data: Annotated[Path, flag("The folder of public data.", metavar="FOLDER")],
    recipe: Annotated[Recipe, Flags(without=("loss",))],
    loading: _Device,
    start: _Start = None,
    judge: Annotated[
        bool, typer.Option("--judge", help="Train a judge: on other rows, and another encoder.")
    ] = False,
    share: Annotated[
        float, flag("The share of the texts to use, for a short pass.", 1, min=0.01, max=1)
    ] = 1,
    out: _Out = Path("runs/fair"),
) -> None:
    """Train a scorer that goes by meaning and not by words. Run it again to resume."""
    from detox.lab.training.fair import train_fair

    if judge:
        recipe = Recipe(**{"base": JUDGE_BASE, "learning_rate": 1e-3, **recipe.given()})
    _report(train_fair(recipe, data, out, start, judge, loading.device, share))


@app.command()
@with_flags
def multilingual(
    data: Annotated[Path, flag("The folder of public data.", metavar="FOLDER")],
    english: Annotated[Path, flag("A scorer from `detox train fair`.", metavar="FOLDER")],
    recipe: Annotated[Recipe, Flags(without=("loss",), base=MULTILINGUAL_BASE, rank=32)],
    loading: _Device,
    keep: Annotated[
        Path | None, flag("Keep this scorer's small reader, and only calibrate.", metavar="FOLDER")
    ] = None,
    out: _Out = Path("runs/multilingual"),
) -> None:
    """Put a small reader of many languages in front of a scorer. Run it again to resume."""
    from detox.lab.training.multilingual import train_multilingual

    _report(train_multilingual(recipe, data, english, out, keep, loading.device))


def _add_method(name: str) -> None:
    @app.command(name, help=f"{METHODS[name].summary} Run it again to resume.")
    @with_flags
    def train(
        data: Annotated[Path, flag("Texts, with a column toxic or toxicity.", metavar="FILE")],
        recipe: MethodRecipe,
        loading: _Device,
        column: Column = None,
        out: _Out = Path("runs", name),
    ) -> None:
        from detox.lab.training.methods import train_method

        _report(train_method(name, recipe, data, out, column, loading.device))


def _report(results: object) -> None:
    print(json.dumps(results, indent=2))


for _name in METHODS:
    if METHODS[_name].is_trained:
        _add_method(_name)
