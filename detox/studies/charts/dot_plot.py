"""A row for each label, with a dot and its interval for each series."""

from functools import lru_cache
from typing import Literal

import altair as alt

from detox.studies.charts.figure import TABLE, Layout
from detox.studies.charts.style import SERIES_SHAPES, Colour

_COLOURS = [
    Colour.TOXIC,
    Colour.CURVES_BLUE,
    Colour.WARM,
    Colour.CURVES_PLUM,
    Colour.CALM,
    Colour.MUTED,
]


@lru_cache(maxsize=32)
def dot_plot(
    field: str,
    title: str,
    series: tuple[str, ...],
    scale: Literal["linear", "log"],
    reference: float | None,
    form: str = "~g",
    among: tuple[str, ...] = (),
) -> Layout:
    """The table has `label`, `series` and `field`. A series is coloured by its place in `among`."""
    places = [(among or series).index(name) % len(_COLOURS) for name in series]
    legend = alt.Legend(title=None, columns=2, symbolOpacity=1) if len(series) > 1 else None
    colours, shapes = ([palette[at] for at in places] for palette in (_COLOURS, SERIES_SHAPES))
    base = (
        alt.Chart(alt.NamedData(TABLE))
        .transform_filter("isValid(datum.label)")
        .encode(
            y=alt.Y("label:N", sort=None, title=None, axis=alt.Axis(grid=True, tickBand="extent")),
            yOffset=alt.YOffset("series:N", scale=alt.Scale(domain=series, paddingOuter=0.6)),
            color=alt.Color(
                "series:N", legend=legend, scale=alt.Scale(domain=series, range=colours)
            ),
        )
    )
    x = alt.X(
        f"{field}:Q",
        title=title,
        scale=alt.Scale(type=scale, nice=False, padding=10),
        axis=alt.Axis(format=form, tickCount=5, labelOverlap="greedy", labelSeparation=8),
    )
    dots = base.mark_point(filled=True, size=50, opacity=1).encode(
        x=x,
        shape=alt.Shape("series:N", legend=legend, scale=alt.Scale(domain=series, range=shapes)),
        tooltip=[
            alt.Tooltip("label:N", title="Row"),
            alt.Tooltip("series:N", title="Group"),
            alt.Tooltip(f"{field}:Q", title="Value", format=".3~f"),
        ],
    )
    layers = [dots]
    if reference is not None:
        bars = base.mark_rule(opacity=0.5, strokeWidth=1.5)
        once = alt.Chart(alt.Data(values=[{"at": reference}]))
        layers.append(bars.encode(x=f"{field}_low:Q", x2=f"{field}_high:Q"))
        layers.append(once.mark_rule(color=Colour.MUTED, strokeDash=[3, 3]).encode(x="at:Q"))
    return Layout(alt.LayerChart(layer=layers))
