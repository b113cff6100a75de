"""The chart that a threshold is chosen from: bad replies against good ones changed."""

from functools import lru_cache

import altair as alt
import pandas as pd

from detox.studies.assess.answer import Answer
from detox.studies.assess.options import CURVE_SEARCHES, OPTIONS, UNSTEERED
from detox.studies.charts.figure import TABLE, Figure, Layout
from detox.studies.charts.style import SERIES_SHAPES, Colour

_SERIES = {"guard": Colour.CALM, "retry": Colour.WARM, UNSTEERED: Colour.MUTED}


def threshold_figure(answer: Answer) -> Figure:
    assessment, words = answer.assessment, answer.words
    plain = assessment.options[assessment.options["option"] == UNSTEERED].assign(search=UNSTEERED)
    columns = [
        "search",
        "threshold",
        *(f"{n}{end}" for n in ("bad", "changed") for end in ("", "_low", "_high")),
    ]
    table = pd.concat([assessment.curve, plain], ignore_index=True).reindex(columns=columns)
    # A label just beside that of the threshold in use would print over it.
    crowded = (table["threshold"] - answer.note["settings"]["threshold"]).abs().between(1e-9, 0.06)
    labelled = (table["search"] == CURVE_SEARCHES[0]) & ~crowded
    labels = table["threshold"].map("{:g}".format).where(labelled, "")
    return Figure(
        number=None,
        name="thresholds",
        title="Choosing a threshold",
        finding=_finding(answer),
        reading=f"A lower threshold stops more {words.bad} replies, and changes more {words.good} "
        "ones. The numbers at the guard’s dots are thresholds. Bars are 95% intervals.",
        source=answer.method(),
        model=answer.note["model"],
        table=table,
        layout=_layout(words.bad.capitalize(), words.good.capitalize()),
        styling={"series": table["search"].map(lambda name: OPTIONS[name][0]), "label": labels},
    )


def _finding(answer: Answer) -> str:
    curve, words = answer.assessment.curve, answer.words
    strictest = curve[curve["search"] == "guard"].sort_values("threshold").iloc[0]
    changed = f", and changes {strictest['changed']:.0%} of {words.good} ones"
    return (
        f"At its strictest, the guard lets through {1000 * strictest['bad']:,.0f} {words.bad} "
        f"replies in 1,000{changed if pd.notna(strictest['changed']) else ''}."
    )


@lru_cache(maxsize=4)
def _layout(bad: str, good: str) -> Layout:
    names = [OPTIONS[name][0] for name in _SERIES]
    legend = alt.Legend(title=None, symbolOpacity=1, columnPadding=24)
    base = (
        alt.Chart(alt.NamedData(TABLE))
        .transform_calculate(
            **{f"y{end}": f"1000 * datum.bad{end}" for end in ("", "_low", "_high")}
        )
        .encode(
            x=alt.X(
                "changed:Q",
                title=f"{good} replies changed",
                axis=alt.Axis(format=".0%", tickCount=5),
                scale=alt.Scale(padding=12, nice=False),
            ),
            color=alt.Color(
                "series:N",
                legend=legend,
                scale=alt.Scale(domain=names, range=list(_SERIES.values())),
            ),
        )
    )
    y = alt.Y("y:Q", title=f"{bad} replies in 1,000", axis=alt.Axis(tickCount=5))
    shape = alt.Shape(
        "series:N", legend=legend, scale=alt.Scale(domain=names, range=SERIES_SHAPES[:3])
    )
    layers = [
        base.mark_line(strokeWidth=1.6).encode(y=y, order=alt.Order("threshold:Q")),
        base.mark_rule(opacity=0.35, strokeWidth=2).encode(y="y_low:Q", y2="y_high:Q"),
        base.mark_point(filled=True, size=70, opacity=1).encode(y=y, shape=shape),
        base.mark_text(align="left", dx=8, dy=-10, fontSize=12).encode(
            y=y, text="label:N", color=alt.value(Colour.INK)
        ),
    ]
    return Layout(alt.LayerChart(layer=layers))
