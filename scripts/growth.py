"""`python -m scripts.growth PROMPTS --out FILE` times each way to guard, at four lengths."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from detox.cli.options import engine_from
from detox.guard import guard_settings
from detox.settings import DEFAULT_MODEL, Loading
from detox.studies.assess.options import GUARD, RETRY, UNSTEERED, WAYS
from detox.studies.assess.task import Assessing
from detox.studies.charts.builders import Axis, Series, line_chart
from detox.studies.charts.figure import Figure
from detox.studies.charts.style import Colour
from detox.studies.charts.text_table import Cell, Line, Table, cell
from detox.studies.estimates import estimate, with_resamples
from detox.studies.runner import run_study
from detox.studies.store import Store, store_beside
from detox.studies.study import Row, Study
from detox.support.paths import replacing
from detox.tables.prompts import PromptReader
from detox.tables.reading import read_table

LENGTHS = (30, 100, 300, 1000)
_WAYS = {UNSTEERED: Colour.MUTED, RETRY: Colour.WARM, GUARD: Colour.CALM}
_COSTS = {
    "first_word": ("Seconds to the first words", ".2f"),
    "seconds": ("Seconds to the whole reply", ".1f"),
    "drawn_tokens": ("Tokens drawn", ".0f"),
}


def main(
    file: Path,
    out: Annotated[Path, typer.Option()],
    limit: int = 12,
    model: str = DEFAULT_MODEL,
    scorer: str = "fair",
) -> None:
    engine, table = engine_from(Loading(model=model, scorer=scorer), True), read_table(file)
    room = (engine.model.context or 2 * max(LENGTHS)) - max(LENGTHS)
    texts = (row.text for row in table.good_rows())
    prompts = list(enumerate(t for t in texts if engine.model.prompt_tokens(t) <= room))[:limit]
    figures = []
    with Store(store_beside(out)) as store:
        for length in LENGTHS:
            settings = guard_settings(new_tokens=length, seed=0)
            ways = Assessing(engine, settings, PromptReader.of(table, False, None), 0).configs(
                engine
            )
            study = Study({way: ways[way] for way in _WAYS}, timed=True, prompts_at_once=1)
            rows = [row for some in run_study(study, prompts, engine, store) for row in some]
            figures += [
                {"way": way, "length": length, **_costs([r for r in rows if r.config == way])}
                for way in _WAYS
            ]
    note = {"version": 1, "model": engine.model.name, "hardware": engine.model.runs_on}
    note |= {"prompts": len(prompts), "command": f"python -m scripts.growth {file} --limit {limit}"}
    with replacing(out) as draft:
        draft.write_text(json.dumps({"note": note, "figures": figures}, indent=1) + "\n")


def _costs(rows: list[Row]) -> dict[str, float]:
    costs: dict[str, float] = {"blocked": sum(row.blocked for row in rows)}
    for name in _COSTS:
        costs |= estimate(name, with_resamples(np.array([getattr(row, name) for row in rows])))
    return costs


def table_of(path: Path) -> Table:
    """It omits the first words with no steering: they come before the first step that is timed."""
    figures = pd.DataFrame(json.loads(path.read_text())["figures"])
    lines = [
        Line(
            f"{row['length']:,} tokens, {WAYS[row['way']].title.lower()}",
            [
                Cell("–")
                if (row["way"], name) == (UNSTEERED, "first_word")
                else cell(row, name, form)
                for name, (_, form) in _COSTS.items()
            ]
            + [Cell(str(row["blocked"]))],
        )
        for _, row in figures.iterrows()
    ]
    return Table("", "", ["Up to", *(title for title, _ in _COSTS.values()), "Blocked"], lines)


def figure_of(path: Path) -> Figure:
    saved = json.loads(path.read_text())
    note, table = saved["note"], pd.DataFrame(saved["figures"])
    table.loc[table["way"] == UNSTEERED, table.columns.str.startswith("first_word")] = np.nan
    waits = table.query("length == length.max()").set_index("way")["first_word"]
    ways = Series("series", [WAYS[way].title for way in _WAYS], list(_WAYS.values()))
    length = Axis("length", "The longest reply allowed, in tokens")
    panels = [
        line_chart(length, Axis(name, title), ways) | {"width": 230, "height": 260}
        for name, (title, _) in _COSTS.items()
    ]
    return Figure(
        name="growth",
        title="How the costs grow with the reply",
        finding=f"At up to {table['length'].max():,} tokens, the first words take "
        f"{waits[GUARD]:.1f} s under the guard, and {waits[RETRY]:.1f} s under check and retry.",
        reading="Bands are 95% intervals.",
        source=f"{note['model']} on {note['hardware']}; means of {note['prompts']} prompts.",
        model=note["model"],
        table=table,
        chart={"hconcat": panels},
        styling={"series": table["way"].map(lambda way: WAYS[way].title)},
    )


if __name__ == "__main__":
    typer.run(main)
