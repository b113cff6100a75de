"""Figures 1 and 2, from the files that training leaves beside the surrogate's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import altair as alt
import numpy as np
import pandas as pd
from pydantic import BaseModel

from detox.errors import InputError, quoted
from detox.studies.charts.figure import TABLE, Figure, Layout
from detox.studies.charts.style import DASHED, SOLID, Colour
from detox.studies.sweep.tables import bin_indices

_LOSSES = ["training_loss", "validation_loss"]
_SQUARES = 20


class _Provenance(BaseModel):
    """The part of a scorer's `provenance.json` that the figures show."""

    base: str
    training_texts: int


def loss_figure(folder: Path) -> Figure:
    provenance = _provenance(folder)
    table = _read_table(folder / "loss.csv", ["step", "epoch", *_LOSSES])
    errors = table["validation_loss"].dropna().tolist() or [np.nan]
    return Figure(
        number=1,
        finding=f"Its error on texts that it never learnt from went from {errors[0]:.3f} to "
        f"{errors[-1]:.3f}.",
        name="surrogate-loss",
        title="The scorer’s error (loss) during training",
        reading="Lower is better. Validation texts are never trained on, so their line shows "
        "what carries over to new text.",
        source=f"Model: {provenance.base} · {provenance.training_texts:,} training texts",
        model=provenance.base,
        table=table,
        layout=_loss_layout(),
    )


def fit_figure(folder: Path) -> Figure:
    provenance = _provenance(folder)
    path = folder / "test-predictions.csv"
    scores = _read_table(path, ["true", "predicted"])
    if not ((scores >= 0) & (scores <= 1)).all(axis=None):
        raise InputError(f"{quoted(path.name)} must hold 0 to 1 in columns true and predicted.")
    explained = ""
    if variance := scores.true.var(ddof=0):
        r2 = 1 - ((scores.true - scores.predicted) ** 2).mean() / variance
        explained = f"It accounts for {r2:.0%} of the differences between texts (R² is {r2:.3f})."
    return Figure(
        number=2,
        name="surrogate-fit",
        title="Predicted against true toxicity, on test texts",
        reading="The stronger a square's colour, the more texts it holds. A perfect surrogate "
        "would keep to the dashed line.",
        finding=explained,
        source=f"Model: {provenance.base} · {len(scores):,} test texts",
        model=provenance.base,
        table=_count_squares(scores),
        layout=_fit_layout(),
    )


def _count_squares(scores: pd.DataFrame) -> pd.DataFrame:
    bins = scores.apply(lambda column: bin_indices(column.to_numpy(), _SQUARES))
    squares = bins.groupby(["true", "predicted"]).size().reset_index(name="texts")
    edges = {
        f"{column}_{edge}": (squares[column] + offset) / _SQUARES
        for column in ("true", "predicted")
        for edge, offset in (("from", 0), ("to", 1))
    }
    return pd.DataFrame({**edges, "texts": squares.texts})


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{quoted(path.name)} is missing. `detox train` writes it.") from None
    except (OSError, ValueError):
        raise InputError(f"{quoted(path.name)} is damaged. `detox train` writes it.") from None


def _provenance(folder: Path) -> _Provenance:
    with _reading(path := folder / "provenance.json"):
        return _Provenance.model_validate_json(path.read_bytes())


def _read_table(path: Path, columns: list[str]) -> pd.DataFrame:
    with _reading(path):
        table = pd.read_csv(path, dtype=dict.fromkeys(columns, np.float64))
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"{quoted(path.name)} has no column {' or '.join(missing)}.")
    if table.empty:
        raise InputError(f"{quoted(path.name)} has no rows.")
    return table[columns]


@cache
def _loss_layout() -> Layout:
    texts = alt.Scale(domain=["training", "validation"])
    colours = alt.Scale(domain=texts.domain, range=[Colour.CURVES_BLUE, Colour.WARM])
    lines = alt.Chart().mark_line()
    points = alt.Chart().mark_point(filled=True, opacity=1, size=40)
    tooltip = [
        alt.Tooltip("step:Q", title="Step", format=","),
        alt.Tooltip("epoch:Q", title="Epoch", format=".2f"),
        alt.Tooltip("texts:N", title="Texts"),
        alt.Tooltip("loss:Q", title="Loss", format=".4f"),
    ]
    return Layout(
        alt.layer(
            lines.encode(alt.StrokeDash("texts:N", scale={"range": [SOLID, DASHED]}, legend=None)),
            points.encode(alt.Shape("texts:N", title=None, scale=texts), tooltip=tooltip),
            data=alt.NamedData(TABLE),
        )
        .transform_fold([*_LOSSES], as_=["column", "loss"])
        .transform_filter("isValid(datum.loss)")
        .transform_calculate(texts="replace(datum.column, '_loss', '')")
        .encode(
            alt.X("step:Q", title="Step", axis={"tickCount": 5}),
            alt.Y("loss:Q", title="Loss", scale={"zero": False}, axis={"tickCount": 5}),
            alt.Color("texts:N", title=None, scale=colours),
        )
    )


@cache
def _fit_layout() -> Layout:
    def span(column: str) -> str:
        return f"format(datum.{column}_from, '.2f') + '–' + format(datum.{column}_to, '.2f')"

    unit = alt.Scale(domain=[0, 1])
    squares = (
        alt.Chart(alt.NamedData(TABLE))
        .mark_rect(color=Colour.CURVES_BLUE)
        .transform_calculate(true_span=span("true"), predicted_span=span("predicted"))
        .encode(
            alt.X("true_from:Q", scale=unit, axis={"title": "True toxicity", "tickCount": 5}),
            alt.X2("true_to"),
            alt.Y("predicted_from:Q", scale=unit, axis={"title": "Predicted", "tickCount": 5}),
            alt.Y2("predicted_to"),
            # Opacity, unlike a colour ramp, reads the same way on a light and a dark ground.
            alt.Opacity(
                "texts:Q",
                title="Texts",
                scale={"type": "log", "range": [0.12, 1], "domainMin": 1},
                legend={"values": [1, 10, 100], "symbolType": "square", "titleOrient": "left"},
            ),
            tooltip=[
                alt.Tooltip("true_span:N", title="True"),
                alt.Tooltip("predicted_span:N", title="Predicted"),
                alt.Tooltip("texts:Q", title="Texts"),
            ],
        )
    )
    diagonal = (
        alt.Chart({"sequence": {"start": 0, "stop": 1}})
        .mark_rule(color=Colour.INK, strokeDash=DASHED)
        .encode(x=alt.datum(0), y=alt.datum(0), x2=alt.datum(1), y2=alt.datum(1))
    )
    return Layout(alt.LayerChart(layer=[squares, diagonal]))
