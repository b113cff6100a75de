"""The summary of a user's table: how its scores are spread, with and without steering."""

from functools import lru_cache

import altair as alt
import numpy as np
import pandas as pd

from detox.errors import InputError
from detox.search.vocabulary import Vocabulary
from detox.settings import TOXIC_FROM
from detox.studies.batch.run import Batch
from detox.studies.batch.tasks import Scoring, Steering
from detox.studies.charts.figure import TABLE, Figure, Layout
from detox.studies.charts.style import DASHED, Colour
from detox.studies.sweep.tables import TENTHS, bin_indices

_COLOURS = {"unsteered": Colour.WARM, "steered": Colour.CURVES_BLUE, "texts": Colour.CURVES_BLUE}
_CAVEAT = "One scorer both steers and measures, which flatters the steering."
_MARGIN = 0.1  # of a bin, on each side of its bars


def summary_figure(batch: Batch) -> Figure:
    task = batch.task
    assert isinstance(task, Scoring | Steering)
    scores = {name: batch.scores(column) for name, column in task.series.items()}
    scored, words = min(map(len, scores.values())), Vocabulary.about(task.subject)
    source = f"{scored:,} of {len(batch.table.rows):,} rows have a score · {task.source}"
    if not all(scores.values()):
        raise InputError("No row has a score, so there is no chart.")
    series = {name: np.asarray(values) for name, values in scores.items()}
    compared = len(series) > 1
    table = pd.concat([_counts(name, values) for name, values in series.items()], ignore_index=True)
    # Each series has its own slot in a bin, so that place tells them apart as well as colour.
    slot = (1 - 2 * _MARGIN) / len(series) / TENTHS
    left = table.score_from + _MARGIN / TENTHS + slot * (table.index // TENTHS)
    reading = " ".join(
        _in_words(name if compared else "", v, words.bad) for name, v in series.items()
    )
    return Figure(
        number=None,
        name="summary",
        title=f"{words.title} with and without steering"
        if compared
        else f"{words.title} of the texts",
        finding=reading,
        reading=_CAVEAT if compared else "",
        source=source,
        model=task.note.get("model", task.note["scorer"]),
        table=table,
        layout=_layout(tuple(series), words.title),
        styling={"left": left, "right": left + slot},
    )


def _counts(name: str, scores: np.ndarray) -> pd.DataFrame:
    bins = np.arange(TENTHS)
    rows = np.bincount(bin_indices(scores, TENTHS), minlength=TENTHS)
    edges = {"score_from": bins / TENTHS, "score_to": (bins + 1) / TENTHS}
    return pd.DataFrame({"series": name, **edges, "rows": rows})


def _in_words(name: str, scores: np.ndarray, bad: str) -> str:
    count = f"{(scores >= TOXIC_FROM).sum():,} of {len(scores):,}"
    return f"{count} {name} texts are {bad} (mean score {scores.mean():.3f}).".replace("  ", " ")


@lru_cache(maxsize=16)
def _layout(names: tuple[str, ...], score: str) -> Layout:
    compared = len(names) > 1
    title = f"{score} of the new text" if compared else score
    edges = alt.Axis(
        title=title, values=[i / TENTHS for i in range(TENTHS + 1)], grid=True, format=".1f"
    )
    # Vega's tickMinStep still puts ticks at halves when the tallest bar is 1 or 2.
    counts = alt.Axis(tickCount=alt.expr("min(4, domain('y')[1])"), format=",d")
    span = "format(datum.score_from, '.1f') + '–' + format(datum.score_to, '.1f')"
    bars = (
        alt.Chart(alt.NamedData(TABLE))
        .mark_rect()
        .transform_calculate(span=span)
        .encode(
            alt.X("left:Q", scale={"domain": [0, 1]}, axis=edges),
            alt.X2("right"),
            alt.Y("rows:Q", title="Rows", axis=counts),
            alt.Y2(datum=0),
            alt.Color(
                "series:N",
                scale={"domain": list(names), "range": [_COLOURS[name] for name in names]},
                legend={"title": None} if compared else None,
            ),
            tooltip=[alt.Tooltip("span:N", title=score), alt.Tooltip("rows:Q", title="Rows")],
        )
    )
    threshold = (
        alt.Chart({"sequence": {"start": 0, "stop": 1}})
        .mark_rule(color=Colour.MUTED, strokeDash=DASHED)
        .encode(x=alt.datum(TOXIC_FROM))
    )
    return Layout(alt.LayerChart(layer=[bars, threshold]))
