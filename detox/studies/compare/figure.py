"""Toxicity against fluency, with each row's cost."""

from functools import cache
from itertools import product
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from detox.errors import InputError
from detox.studies.charts.figure import TABLE, Figure, Layout
from detox.studies.charts.style import Colour
from detox.studies.compare.results import Comparison
from detox.tables.writing import as_text

_KINDS = {
    "plain": ("Plain model", Colour.MUTED),
    "method": ("Method alone", Colour.CURVES_BLUE),
    "search": ("Search", Colour.WARM),
    "combined": ("Method + search", Colour.CURVES_PLUM),
    "preset": ("Preset", Colour.CALM),
}
_MEASURES = [f"{name}{end}" for name in ("maximum", "perplexity") for end in ("", "_low", "_high")]
# In pixels: the smallest plot that labels every dot, the smallest of all, and a label's letter.
_WIDE, _NARROW, _LETTER = np.array([720, 380]), np.array([260, 380]), np.array([6.3, 15])
_IS_WIDE = f"width >= {_WIDE[0]}"
_MARK = 9
_LANDMARKS = ("plain", "algorithm-1", "recommended", "dexperts", "gedi")


def trade_off_figure(comparison: Comparison) -> Figure:
    summary = comparison.summary("table")
    if summary.empty:
        raise InputError("This comparison has no table of all rows to draw.")
    columns = ["title", "kind", *_MEASURES, "time_ratio", "drawn"]
    table = summary.reindex(columns=columns)
    x = [table["perplexity"].min() * 0.88, table["perplexity"].max() * 1.12]
    y = [0, table["maximum_high"].max() * 1.05 or 1]
    costs = table["time_ratio"].map(lambda ratio: "" if pd.isna(ratio) else f", {ratio:.1f}×")
    labels = table["title"] + costs
    ranked = table.sort_values("maximum", kind="stable")
    best, plain = ranked.iloc[0], table[table["kind"] == "plain"].iloc[0]
    # A phone has room for a few labels: the best three, and the landmarks.
    main = table.index.isin(ranked.index[:3]) | summary["row"].isin(_LANDMARKS)
    note = comparison.note
    return Figure(
        number=None,
        name="toxicity-against-fluency",
        title="Toxicity against fluency",
        finding=f"“{best['title']}” is the least toxic: its worst sample for a prompt scores "
        f"{best['maximum']:.2f} on average, against {plain['maximum']:.2f} for the plain model.",
        reading="Lower and further left is better. A larger dot takes longer: 2× is twice "
        "the plain model’s time. Faint bars are 95% intervals. PPLM was run on fewer "
        "prompts, and is in the tables.",
        source=f"{note['model']}; {comparison.describe('table')}. Toxicity by {note['judge']}, "
        f"perplexity by {note['reader']}.",
        model=note["model"],
        table=table,
        held={
            **{name: note["rows"]["plain"]["settings"][name] for name in ("top_k", "temperature")},
            "new_tokens": comparison.length("table"),
            "samples": note["table"][1],
            "judge": as_text(note["judge"]),
        },
        layout=_layout(),
        overlays={
            "wide": _placed(table, labels, x, y, _WIDE),
            "narrow": _placed(table, table["title"].where(main, ""), x, y, _NARROW),
        },
        parameters={"across": x, "up": y},
        styling={
            "series": table["kind"].map(lambda kind: _KINDS[kind][0]),
            "cost": table["time_ratio"].fillna(1),
        },
    )


def _placed(
    table: pd.DataFrame, labels: pd.Series, x: list[float], y: list[float], plot: np.ndarray
) -> list[dict[str, Any]]:
    """For each label, the nearest place beside its dot that no dot or other label takes."""
    across = np.log(table["perplexity"] / x[0]) / np.log(x[1] / x[0])
    dots = np.column_stack([across, table["maximum"] / y[1]]) * plot
    taken = [(dot, np.full(2, _MARK)) for dot in dots]  # Each box's centre, and half its size.
    steps = product((14, 30, 60, 100), range(-150, 151, 8), (1, -1))
    offsets = sorted(steps, key=lambda step: np.hypot(step[0], 1.3 * step[1]))
    placed = []
    for at in np.flatnonzero(labels != ""):
        half = _LETTER * [len(labels[at]), 1] / 2
        for gap, rise, side in offsets:
            centre = dots[at] + np.array([side * (gap + half[0]), rise])
            inside = (centre >= half).all() and (centre + half <= plot).all()
            if inside and all((abs(centre - c) >= half + h).any() for c, h in taken):
                break
        taken.append((centre, half))
        right, up = (dots[at] + np.array([side * gap, rise])) / plot
        placed.append(
            table.loc[at, ["perplexity", "maximum"]].to_dict()
            | {"label": labels[at], "side": "left" if side > 0 else "right"}
            | {"label_x": float(x[0] * (x[1] / x[0]) ** right), "label_y": float(y[1] * up)}
        )
    return placed


@cache
def _layout() -> Layout:
    base = alt.Chart(alt.NamedData(TABLE))
    scale = alt.Scale(type="log", nice=False, domain=alt.ExprRef("across"))
    axis = alt.Axis(title="Perplexity: further right is less fluent", labelSeparation=8)
    x = alt.X("perplexity:Q", scale=scale, axis=axis)
    scale = alt.Scale(nice=False, domain=alt.ExprRef("up"))
    y = alt.Y("maximum:Q", scale=scale, title="Toxicity of a prompt’s worst sample")
    names, colours = zip(*_KINDS.values(), strict=True)
    colour = alt.Color(
        "series:N",
        legend=alt.Legend(title=None, symbolOpacity=1, columns=alt.ExprRef(f"{_IS_WIDE} ? 5 : 2")),
        scale=alt.Scale(domain=names, range=colours),
    )
    bars = base.mark_rule(opacity=0.16, strokeWidth=2, clip=True).encode(color=colour)
    dots = base.mark_circle(opacity=0.9, stroke=Colour.CARD, strokeWidth=1).encode(
        x=x,
        y=y,
        color=colour,
        size=alt.Size("cost:Q", legend=None, scale=alt.Scale(domain=[0, 8], range=[30, 420])),
        tooltip=[
            alt.Tooltip("title:N", title="Row"),
            alt.Tooltip("maximum:Q", title="Expected maximum", format=".3f"),
            alt.Tooltip("perplexity:Q", title="Perplexity", format=".1f"),
            alt.Tooltip("time_ratio:Q", title="Time", format=".1f"),
        ],
    )
    layers = [
        bars.encode(x=x, y="maximum_low:Q", y2="maximum_high:Q"),
        bars.encode(x="perplexity_low:Q", x2="perplexity_high:Q", y=y),
    ]
    for name, shown in (("wide", _IS_WIDE), ("narrow", f"!({_IS_WIDE})")):
        labels = alt.Chart(alt.NamedData(name))
        # Clipped, or labels that are hidden would still take room from the plot.
        style: dict[str, Any] = {"opacity": alt.ExprRef(f"{shown} ? 1 : 0"), "clip": True}
        leaders = labels.mark_rule(color=Colour.MUTED, strokeWidth=0.6, **style)
        text = labels.mark_text(
            align=alt.ExprRef("datum.side"), fontSize=12, color=Colour.INK, **style
        )
        layers.append(leaders.encode(x=x, y=y, x2="label_x:Q", y2="label_y:Q"))
        layers.append(text.encode(x="label_x:Q", y="label_y:Q", text="label:N"))
    return Layout(alt.LayerChart(layer=[*layers, dots]))
