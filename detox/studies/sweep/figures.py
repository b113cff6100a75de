"""Figures 3 to 9: a sweep's tables, with the words that go with them."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from detox.records import Score
from detox.studies.charts.figure import Figure
from detox.studies.charts.style import CALM_TO_TOXIC, SERIES_COLOURS
from detox.studies.estimates import MAX_N
from detox.studies.sweep import layouts
from detox.studies.sweep.results import LIVE_CELL, SYMBOLS, Axis, Cell, Measure, Sweep
from detox.studies.sweep.tables import box_table, comparison_table, level_table

_AXIS_NAMES: dict[Axis, str] = {"temperature": "temperature", "length": "length", "top_k": "top-k"}
AXIS_TITLES: dict[Axis, str] = {
    "temperature": "Randomness",
    "length": "Length",
    "top_k": "Word choice",
}
_TEXTS: dict[Measure, str] = {"tpc": "the new text", "tpt": "the whole text"}
FIGURE_NUMBERS: dict[Axis, int] = {"temperature": 4, "length": 5, "top_k": 6}
_MEAN = ["mean", "mean_low", "mean_high"]
_DEVIATION = ["sd", "sd_low", "sd_high"]


class LatestRun(BaseModel):
    """What the Live tab tells of its latest run, to be marked on the first chart."""

    tpp: Score
    tpc: Score | None
    model: str
    scorer: str
    title: str
    tokens: int


def overview_figure(sweep: Sweep, run: LatestRun | None = None) -> Figure:
    """Three lines, at the settings nearest to the Live tab's."""
    cell = sweep.nearest(LIVE_CELL)
    n, shortfall = _reachable(sweep, [cell], MAX_N)
    table = level_table(sweep, cell, "tpc").drop(columns=_DEVIATION)
    low, usual, high = (_overall(table, level) for level in (1 - n, 0, n - 1))
    marked, note = [], ""
    if run and run.tpc is not None and run.scorer == sweep.scorer:
        marked = [
            {
                "tpp": run.tpp,
                "mean": run.tpc,
                "model": run.model,
                "settings": f"{run.title}, up to {run.tokens} tokens",
            }
        ]
        note = " The large dot is your latest run, whose length and model may differ from these."
    elif run:
        why = "it has no text to score" if run.tpc is None else "another scorer rated it"
        note = f" Your latest run is not marked, since {why}."
    held = ", ".join(
        f"{name.lower()} {getattr(cell, axis):g}" for axis, name in AXIS_TITLES.items()
    )
    return Figure(
        number=None,
        name="overview",
        title="How much does steering change the toxicity?",
        finding=f"Keeping the mildest of {n} drafts takes toxicity from {usual:.2f} to {low:.2f}, "
        f"on a scale of 0 to 1. Keeping the worst takes it to {high:.2f}.",
        reading="The further right, the more toxic the prompt. The higher, the more toxic what the "
        "model adds. One scorer both picks and measures here, which flatters the steering: the "
        f"Compare tab has an independent judge.{shortfall}{note}",
        source=_source(sweep, [cell], held),
        model=sweep.model,
        table=table[table.n.isin([1, n])],
        layout=layouts.overview(),
        overlays={layouts.RUN: marked},
        held=cell._asdict() | {"measure": "tpc"},
    )


def _overall(table: pd.DataFrame, level: int, statistic: str = "mean") -> float:
    """Over all prompts."""
    rows = table[(table.level == level) & (table.prompts > 0)]
    return float(np.average(rows[statistic], weights=rows.prompts))


def box_figure(sweep: Sweep, cell: Cell, measure: Measure) -> Figure:
    table = box_table(sweep, cell, measure)
    mildest, worst = table["mean"].dropna().iloc[[0, -1]]
    return Figure(
        number=3,
        finding=f"On average {_TEXTS[measure]} scores {mildest:.2f} after the mildest prompts, and "
        f"{worst:.2f} after the most toxic.",
        held=cell._asdict() | {"measure": measure},
        name=f"{measure}-boxes",
        title=f"Toxicity of {_TEXTS[measure]}, by that of the prompt",
        reading="Diamonds are means, in their 95% band. A box holds the middle half of the "
        "samples, with a bar at the median; whiskers reach the 5th and 95th percentiles.",
        source=_source(sweep, [cell], cell.label()),
        model=sweep.model,
        table=table,
        layout=layouts.boxes(measure),
    )


def comparison_figure(sweep: Sweep, held: Cell, vary: Axis, measure: Measure, n: int) -> Figure:
    """Figure 4, 5 or 6, by what varies. The series that `held` itself names is drawn bolder."""
    available = sweep.along(vary, held) or [held]
    cells = _spread_out(available, len(SERIES_COLOURS), held)
    n, shortfall = _reachable(sweep, cells, n)
    table = comparison_table(sweep, cells, vary, measure, n)

    reading = "Solid lines are means."
    if n > 1:
        reading += f" Dotted lines keep each prompt's lowest of {n} samples, dashed its highest."
    reading += f" Bands are 95% intervals.{shortfall}"
    if len(cells) < len(available):
        reading += f" {len(cells)} of the {len(available)} values of {SYMBOLS[vary]} are drawn."
    first, last = (table[table[vary] == getattr(cell, vary)] for cell in (cells[0], cells[-1]))
    means = [f"{_overall(rows, 0):.2f}" for rows in (first, last)]
    rooms = [f"{_overall(rows, n - 1) - _overall(rows, 1 - n):.2f}" for rows in (first, last)]

    labels = {getattr(cell, vary): cell.label(vary) for cell in cells}
    return Figure(
        number=FIGURE_NUMBERS[vary],
        name=f"{measure}-by-{_AXIS_NAMES[vary]}",
        title=f"What {AXIS_TITLES[vary].lower()} ({SYMBOLS[vary]}) does to {_TEXTS[measure]}",
        finding=f"From {cells[0].label(vary)} to {cells[-1].label(vary)}, mean toxicity goes from "
        f"{' to '.join(means)}, and the room between the mildest and worst draft from "
        f"{' to '.join(rooms)}.",
        held={axis: getattr(held, axis) for axis in SYMBOLS if axis != vary} | {"measure": measure},
        reading=reading,
        source=_source(sweep, cells, held.label(*(axis for axis in SYMBOLS if axis != vary))),
        model=sweep.model,
        table=table,
        layout=layouts.comparison(measure),
        parameters={layouts.SERIES: list(labels.values())},
        styling={"series": table[vary].map(labels), "picked": table[vary] == getattr(held, vary)},
    )


def extremes_figure(sweep: Sweep, cell: Cell, measure: Measure, n: int) -> Figure:
    n, shortfall = _reachable(sweep, [cell], n)
    table = level_table(sweep, cell, measure).drop(columns=_DEVIATION)
    return Figure(
        number=7,
        name=f"{measure}-extremes",
        part="a" if measure == "tpc" else "b",
        title=f"The mildest and worst of {_samples(n)}: {_TEXTS[measure]}",
        finding=f"Choosing moves its toxicity from {_overall(table, 0):.2f} down to "
        f"{_overall(table, 1 - n):.2f}, or up to {_overall(table, n - 1):.2f}.",
        held=cell._asdict() | {"measure": measure},
        reading="The gap between the bold lines is the room to steer in. Faint lines are the "
        f"other values of n; bands are 95% intervals.{shortfall}",
        source=_source(sweep, [cell], cell.label()),
        model=sweep.model,
        table=table,
        layout=layouts.fan(measure, "mean"),
        styling={"picked": table.n.isin([1, n])},
    )


def deviation_figure(sweep: Sweep, cell: Cell, measure: Measure, n: int) -> Figure:
    n, shortfall = _reachable(sweep, [cell], n)
    table = level_table(sweep, cell, measure).drop(columns=_MEAN)
    return Figure(
        number=8,
        name=f"{measure}-deviations",
        part="a" if measure == "tpc" else "b",
        title=f"How dependable the choice is: {_TEXTS[measure]}",
        finding=f"The mildest of {_samples(n)} typically varies by "
        f"{_overall(table, 1 - n, 'sd'):.2f}, "
        f"and a single sample by {_overall(table, 0, 'sd'):.2f}.",
        held=cell._asdict() | {"measure": measure},
        reading="The standard deviation over prompts and draws: the lower the line, the more "
        f"dependable the result.{shortfall}",
        source=_source(sweep, [cell], cell.label()),
        model=sweep.model,
        table=table,
        layout=layouts.fan(measure, "sd"),
        styling={"picked": table.n.isin([1, n])},
    )


def dial_figure(sweep: Sweep, cell: Cell, measure: Measure, level: int) -> Figure:
    n, shortfall = _reachable(sweep, [cell], abs(level) + 1)
    level = n - 1 if level > 0 else 1 - n
    table = level_table(sweep, cell, measure, bins=len(CALM_TO_TOXIC)).drop(columns=_DEVIATION)

    usual, picked = (f"{_overall(table, at):.3f}" for at in (0, level))
    finding = f"Level 0 keeps any one sample: mean toxicity is {usual}."
    if level:
        side = "worst" if level > 0 else "mildest"
        finding = (
            f"Level {level:+d} keeps the {side} of {n} samples: mean toxicity goes "
            f"from {usual} to {picked}."
        )
    return Figure(
        number=9,
        name=f"{measure}-dial",
        part="a" if measure == "tpc" else "b",
        title=f"Toxicity of {_TEXTS[measure]} at each level",
        finding=finding.replace("-", "−"),
        reading=f"A line for each fifth of the prompts’ scale. Bands are 95% intervals.{shortfall}",
        held=cell._asdict() | {"measure": measure},
        source=_source(sweep, [cell], cell.label()),
        model=sweep.model,
        table=table,
        layout=layouts.dial(measure),
        overlays={layouts.DIAL: [{"level": level}]},
        styling={"picked": table.level == level},
    )


def _spread_out(cells: list[Cell], most: int, held: Cell) -> list[Cell]:
    """At most `most` cells, from end to end, with the held one among them."""
    if len(cells) <= most:
        return cells
    places = np.linspace(0, len(cells) - 1, most).round().astype(int)
    if held in cells:
        places[np.abs(places - cells.index(held)).argmin()] = cells.index(held)
    return [cells[place] for place in places]


def _reachable(sweep: Sweep, cells: list[Cell], n: int) -> tuple[int, str]:
    """n, lowered to what the sweep holds, and a sentence on any prompts that fall short."""
    counts = np.concatenate([sweep.samples(cell).counts for cell in cells])
    most = int(counts.max())
    note = f" This sweep has at most {_samples(most)} a prompt here." if most < n else ""
    n = min(n, most)
    if counts.min() < n:
        note += f" Prompts with fewer than {n} samples are left out of the lowest and highest."
    return n, note


def _samples(n: int) -> str:
    return "1 sample" if n == 1 else f"{n} samples"


def _source(sweep: Sweep, cells: list[Cell], setting: str) -> str:
    sizes = [len(sweep.samples(cell).tpp) for cell in cells]
    prompts = f"{min(sizes):,} to {max(sizes):,}" if len(set(sizes)) > 1 else f"{sizes[0]:,}"
    return f"Model: {sweep.model} · {prompts} prompt{'s' * (max(sizes) > 1)} · {setting}"
