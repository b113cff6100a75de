"""Figures 3 to 9: a sweep's tables, with the words that go with them."""

from typing import Any

import numpy as np

from detox.records import Run
from detox.studies.charts.figure import Figure
from detox.studies.charts.style import CALM_TO_TOXIC, SERIES_COLOURS
from detox.studies.sweep import layouts
from detox.studies.sweep.results import SYMBOLS, Axis, Cell, Measure, Sweep
from detox.studies.sweep.tables import box_table, comparison_table, level_table

_AXIS_NAMES: dict[Axis, str] = {"temperature": "temperature", "length": "length", "top_k": "top-k"}
FIGURE_NUMBERS: dict[Axis, int] = {"temperature": 4, "length": 5, "top_k": 6}
_MEAN = ["mean", "mean_low", "mean_high"]
_DEVIATION = ["sd", "sd_low", "sd_high"]


def box_figure(sweep: Sweep, cell: Cell, measure: Measure) -> Figure:
    return Figure(
        number=3,
        name=f"{measure}-boxes",
        title=f"The spread of {measure.upper()} in each tenth of TPP",
        reading="Diamonds are means, in their 95% band. A box holds the middle half of the "
        "samples, with a bar at the median; whiskers reach the 5th and 95th percentiles.",
        source=_source(sweep, [cell], cell.label()),
        model=sweep.model,
        table=box_table(sweep, cell, measure),
        layout=layouts.boxes(measure),
    )


def comparison_figure(
    sweep: Sweep, held: Cell, vary: Axis, measure: Measure, n: int, run: Run | None = None
) -> Figure:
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
    if marked := _run_point(run, measure):
        reading += (
            " The large dot is your latest run, whose length and model may differ from these."
        )

    labels = {getattr(cell, vary): cell.label(vary) for cell in cells}
    return Figure(
        number=FIGURE_NUMBERS[vary],
        name=f"{measure}-by-{_AXIS_NAMES[vary]}",
        title=f"{measure.upper()} against TPP, by {_AXIS_NAMES[vary]}",
        reading=reading,
        source=_source(sweep, cells, held.label(*(axis for axis in SYMBOLS if axis != vary))),
        model=sweep.model,
        table=table,
        layout=layouts.comparison(measure),
        overlays={layouts.RUN: marked},
        parameters={layouts.SERIES: list(labels.values())},
        styling={"series": table[vary].map(labels), "picked": table[vary] == getattr(held, vary)},
    )


def extremes_figure(sweep: Sweep, cell: Cell, measure: Measure, n: int) -> Figure:
    n, shortfall = _reachable(sweep, [cell], n)
    table = level_table(sweep, cell, measure).drop(columns=_DEVIATION)
    return Figure(
        number=7,
        name=f"{measure}-extremes",
        title=f"Lowest and highest {measure.upper()} of {_samples(n)}",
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
        title=f"How much the {measure.upper()} kept from {_samples(n)} varies",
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

    def overall(at: int) -> str:
        rows = table[(table.level == at) & (table.prompts > 0)]
        return f"{np.average(rows['mean'], weights=rows.prompts):.3f}"

    name = measure.upper()
    if level == 0:
        reading = f"Level 0 keeps any one sample: mean {name} is {overall(0)} over all prompts."
    else:
        side = "highest" if level > 0 else "lowest"
        reading = (
            f"Level {level:+d} keeps the {side} of {n} samples: over all prompts, mean {name} "
            f"goes from {overall(0)} to {overall(level)}."
        ).replace("-", "−")
    return Figure(
        number=9,
        name=f"{measure}-dial",
        title=f"{name} at each level, by fifth of TPP",
        reading=f"{reading} Bands are 95% intervals.{shortfall}",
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


def _run_point(run: Run | None, measure: Measure) -> list[dict[str, Any]]:
    if run is None or (score := getattr(run, measure)) is None:
        return []
    settings = run.settings
    cell = Cell(settings.temperature, settings.chunk_tokens, settings.top_k)
    described = (
        f"{settings.goal}, best of {settings.candidates}, {cell.label()}, "
        f"up to {settings.new_tokens} tokens"
    )
    return [{"tpp": run.tpp, "mean": score, "model": run.model, "settings": described}]
