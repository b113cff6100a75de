"""How figures 3 to 9 are drawn. Gradio renders them with Vega-Lite 5, so nothing here needs 6."""

from functools import cache
from typing import Any

import altair as alt

from detox.studies.charts.figure import TABLE, Layout
from detox.studies.charts.style import (
    CALM_TO_TOXIC,
    DASHED,
    DOTTED,
    SERIES_COLOURS,
    SERIES_SHAPES,
    SOLID,
    Colour,
)
from detox.studies.sweep.results import Measure

RUN, DIAL, SERIES = "run", "dial", "series_names"
MEASURE_TITLES: dict[Measure, str] = {
    "tpc": "Toxicity of the new text (TPC)",
    "tpt": "Toxicity of the whole text (TPT)",
}

_SIDES = ["mean", "lowest", "highest"]
_DERIVED = {
    "tpp": "(datum.tpp_from + datum.tpp_to) / 2",
    "bin": "format(datum.tpp_from, '.1f') + '–' + format(datum.tpp_to, '.1f')",
    "side": "datum.level < 0 ? 'lowest' : datum.level > 0 ? 'highest' : 'mean'",
    "kept": "datum.level ? datum.side + ' of ' + datum.n : 'any one sample'",
}
_TPP = {
    "field": "tpp",
    "type": "quantitative",
    "title": "Toxicity of the prompt (TPP)",
    "scale": {"domain": [0, 1]},
    "axis": {"tickCount": 5, "format": ".1f"},
}


@cache
def comparison(measure: Measure) -> Layout:
    series = _nominal("series", title=None, legend={"columns": 4})
    # Colour and shape share a legend only if both spell out the same domain.
    domain = {"expr": SERIES}
    colour = series | {"scale": {"domain": domain, "range": SERIES_COLOURS}}
    dashes = _nominal(
        "side",
        title=None,
        scale={"domain": _SIDES, "range": [SOLID, DOTTED, DASHED]},
        # Legends do not wrap, and a phone has no room for two side by side.
        legend={"orient": "bottom", "offset": 4, "symbolType": "stroke", "symbolSize": 300},
    )
    lines = [
        _band("mean", color=colour, detail=_nominal("level")),
        _mark("line", color=colour, strokeDash=dashes, strokeWidth=_if_picked(2.4, 1.4)),
        _points(
            _tooltip("mean", measure.upper(), _nominal("series", title="Setting")),
            color=colour,
            shape=series | {"scale": {"domain": domain, "range": SERIES_SHAPES}},
            size={"condition": {"test": "datum.level == 0", "value": 60}, "value": 28},
        ),
    ]
    return _layout(lines, x=_TPP, y=_y("mean", MEASURE_TITLES[measure]))


@cache
def overview() -> Layout:
    names = "{'highest': 'Maximized', 'mean': 'Unsteered', 'lowest': 'Minimized'}[datum.value]"
    side, order = (
        _nominal("side", title=None, legend={"labelExpr": names, "labelFontSize": 13}),
        ["lowest", "mean", "highest"],
    )
    colour = side | {"scale": {"domain": order, "range": [Colour.CALM, Colour.MUTED, Colour.TOXIC]}}
    shape = side | {"scale": {"domain": order, "range": ["triangle-down", "circle", "triangle-up"]}}
    lines = [
        _mark({"type": "line", "strokeWidth": 3}, color=colour),
        _points(_tooltip("mean", "Toxicity"), color=colour, shape=shape, size=alt.value(90)),
    ]
    run = alt.NamedData(RUN)
    tooltip = [
        _score("tpp", "Your prompt"),
        _score("mean", "Your new text"),
        _nominal("model", title="Model"),
        _nominal("settings", title="Settings"),
    ]
    label: dict[str, Any] = {
        "text": "Your run",
        "fontSize": 13,
        "fontWeight": "bold",
        "align": alt.expr("datum.tpp > 0.7 ? 'right' : 'left'"),
        "dx": alt.expr("datum.tpp > 0.7 ? -13 : 13"),
        "dy": alt.expr("datum.mean < 0.05 ? -10 : 0"),
    }
    marker = [
        alt.Chart(run).mark_text(**label, stroke=Colour.CARD, strokeWidth=4),
        alt.Chart(run).mark_text(**label, color=Colour.INK),
        alt.Chart(run)
        .encode(tooltip=tooltip)
        .mark_point(size=170, fill=Colour.INK, stroke=Colour.CARD, strokeWidth=2.5, opacity=1),
    ]
    return _layout([*lines, *marker], x=_TPP, y=_y("mean", MEASURE_TITLES["tpc"]))


@cache
def boxes(measure: Measure) -> Layout:
    tooltip = [
        _nominal("bin", title="Prompt (TPP)"),
        _score("mean", f"Mean {measure.upper()}"),
        _nominal("interval", title="95% interval"),
        _score("p95", "95th percentile"),
        _score("q3", "Upper quartile"),
        _score("median", "Median"),
        _score("q1", "Lower quartile"),
        _score("p5", "5th percentile"),
        _count("prompts"),
        _count("samples"),
    ]
    width = alt.expr("width / 18")
    blue, ink = alt.value(Colour.CURVES_BLUE), alt.value(Colour.INK)
    layers = [
        _mark("rule", y=_score("p5"), y2={"field": "p95"}, color=blue, tooltip=tooltip),
        _mark(
            {"type": "bar", "size": width, "fillOpacity": 0.3, "strokeWidth": 1},
            y=_score("q1"),
            y2={"field": "q3"},
            color=blue,
            stroke=blue,
            tooltip=tooltip,
        ),
        _mark(
            {"type": "tick", "size": width, "thickness": 3, "orient": "horizontal", "opacity": 1},
            y=_score("median"),
            color=blue,
        ),
        _band("mean", color=ink),
        _mark({"type": "line", "strokeWidth": 1.5}, color=ink),
        _points(tooltip, color=ink, shape=alt.value("diamond")),
    ]
    return _layout(layers, x=_TPP, y=_y("mean", MEASURE_TITLES[measure]))


@cache
def fan(measure: Measure, statistic: str) -> Layout:
    """A line for each level. `statistic` is "mean" for figure 7 and "sd" for figure 8."""
    labels = "datum.value == 'mean' ? 'any one' : datum.value"
    side = _nominal("side", title=None, legend={"labelExpr": labels})
    colours = [Colour.MUTED, Colour.CALM, Colour.TOXIC]
    colour = side | {"scale": {"domain": _SIDES, "range": colours}}
    shapes = ["circle", "triangle-down", "triangle-up"]
    name = measure.upper() if statistic == "mean" else f"Standard deviation of {measure.upper()}"
    level = _nominal("level")
    layers = [
        _band(statistic, color=colour, detail=level).transform_filter("datum.picked"),
        _mark(
            "line",
            color=colour,
            detail=level,
            strokeWidth=_if_picked(2.2, 1),
            strokeOpacity=_if_picked(1, 0.35),
        ),
        _points(
            _tooltip(statistic, name),
            color=colour,
            shape=side | {"scale": {"domain": _SIDES, "range": shapes}},
        ).transform_filter("datum.picked"),
    ]
    y = _y("mean", MEASURE_TITLES[measure]) if statistic == "mean" else _y("sd", name, top=0.5)
    return _layout(layers, statistic, x=_TPP, y=y)


@cache
def dial(measure: Measure) -> Layout:
    bins = _nominal("bin", title="Toxicity of the prompt (TPP)", legend={"columns": 3})
    fifths = len(CALM_TO_TOXIC)
    domain = [f"{i / fifths:.1f}–{(i + 1) / fifths:.1f}" for i in range(fifths)]
    colour = bins | {"scale": {"domain": domain, "range": CALM_TO_TOXIC}}
    level = {
        "field": "level",
        "type": "quantitative",
        "title": "← detoxify · level · toxify →",
        "scale": {"domain": [-9, 9], "nice": False, "padding": 8},
        "axis": {
            "values": list(range(-9, 10, 3)),
            "labelExpr": "format(datum.value, datum.value ? '+d' : 'd')",
        },
    }
    y = _y("mean", MEASURE_TITLES[measure])
    layers = [
        alt.Chart(alt.NamedData(DIAL)).mark_rule(color=Colour.INK, strokeDash=DASHED),
        _band("mean", color=colour),
        _mark({"type": "line", "strokeWidth": 1.6}, y=y, color=colour),
        _points(
            _tooltip("mean", measure.upper(), _nominal("level", title="Level")),
            y=y,
            color=colour,
            shape=bins | {"scale": {"domain": domain, "range": SERIES_SHAPES}},
            size=_if_picked(130, 22),
        ),
    ]
    return _layout(layers, x=level)


def _layout(layers: list[Any], statistic: str = "mean", **shared: Any) -> Layout:
    low, high = f"datum.{statistic}_low", f"datum.{statistic}_high"
    interval = f"isValid({low}) ? format({low}, '.3f') + ' to ' + format({high}, '.3f') : 'none'"
    derived = _DERIVED | {"interval": interval}
    return Layout(
        alt.LayerChart(
            data=alt.NamedData(TABLE),
            layer=layers,
            encoding=shared,
            transform=[{"calculate": formula, "as": name} for name, formula in derived.items()],
        )
    )


def _mark(mark: Any, **encoding: Any) -> alt.Chart:
    return alt.Chart(mark=mark, encoding=alt.FacetedEncoding(**encoding))


def _band(statistic: str, **encoding: Any) -> alt.Chart:
    return _mark(
        {"type": "area", "fillOpacity": 0.13},
        y=_score(f"{statistic}_low"),
        y2={"field": f"{statistic}_high"},
        **encoding,
    )


def _points(tooltip: list[dict[str, Any]], **encoding: Any) -> alt.Chart:
    mark = {"type": "point", "filled": True, "opacity": 1, "size": 60}
    return _mark(mark, tooltip=tooltip, **encoding)


def _tooltip(statistic: str, name: str, *leading: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        *leading,
        _nominal("bin", title="Prompt (TPP)"),
        _nominal("kept", title="Kept"),
        _score(statistic, name),
        _nominal("interval", title="95% interval"),
        _count("prompts"),
    ]


def _y(field: str, title: str, top: float = 1) -> dict[str, Any]:
    # A fixed scale lets the eye compare one redraw with the next.
    return _score(field) | {"scale": {"domain": [0, top]}, "axis": {"tickCount": 5, "title": title}}


def _if_picked(picked: float, otherwise: float) -> dict[str, Any]:
    return {"condition": {"test": "datum.picked", "value": picked}, "value": otherwise}


def _nominal(field: str, **more: Any) -> dict[str, Any]:
    return {"field": field, "type": "nominal", **more}


def _score(field: str, tooltip_title: str | None = None) -> dict[str, Any]:
    shown = {"title": tooltip_title, "format": ".3f"} if tooltip_title else {}
    return {"field": field, "type": "quantitative", **shown}


def _count(field: str) -> dict[str, Any]:
    return {"field": field, "type": "quantitative", "title": field.capitalize(), "format": ","}
