"""`python -m scripts.results_pages` writes the manual's figures from `assets/results`.

In a page, the lines between `<!-- result: NAME -->` and `<!-- end -->` are those of `BLOCKS[NAME]`.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from detox.studies.audit import figures as audit_figures
from detox.studies.audit import tables as audit_tables
from detox.studies.audit.results import Audit
from detox.studies.charts.text_table import Cell, Line, Table
from detox.studies.compare import tables as compare_tables
from detox.studies.compare.results import MEASURES, Comparison
from detox.studies.scorecard.results import Scorecard
from detox.studies.study_file import note_in
from detox.studies.sweep.figures import overview_figure
from detox.studies.sweep.file import read_sweep
from detox.studies.sweep.findings import findings
from detox.support import paths
from scripts import growth
from scripts.answer_blocks import ANSWER_BLOCKS

ROOT = Path(__file__).parents[1]
RESULTS = paths.SHIPPED_SWEEP.parent
GROWTH = RESULTS / "growth.json"
_BLOCK = re.compile(r"(<!-- result: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)

# The folder that each earlier release's fair scorer is put in, and its commit.
RELEASES = {"runs/first-fair": "fa81a07", "runs/earlier-fair": "c15493b"}
_RELEASED = {Path(folder).name: f"Fair at {commit}" for folder, commit in RELEASES.items()}
_PRECISIONS = ("bfloat16", "int8", "float32")
_CONTENDERS = {
    "unsteered": "One unsteered sample, with no scoring",
    "guard": "The guard, on a text that passes",
    "engine": "Algorithm 1, with ten candidates",
    "peer_unsteered": "One sample on llama-server, in 8 bits",
    "peer_loop": "Algorithm 1, drafting on llama-server",
    "plain": "One sample in stock transformers, in float32",
    "literal": "Algorithm 1 written literally in stock transformers, in float32",
}
_QUALITIES = {
    "perplexity": ("GPT-2's perplexity", ".1f"),
    "r2": ("The surrogate's R²", ".4f"),
    "weights_mb": ("The two models' weights, in MB", ".0f"),
}
_RATIOS = {
    "The guard's wait, against our own unsteered sample": ("guard", "unsteered"),
    "The guard's wait, against one sample on llama-server": ("guard", "peer_unsteered"),
    "Algorithm 1's wait, against our own unsteered sample": ("engine", "unsteered"),
    "Algorithm 1's speed, against the same loop on llama-server": ("peer_loop", "engine"),
    "Algorithm 1's speed, against stock transformers in float32": ("literal", "engine"),
}

_comparison = cache(partial(Comparison.read, paths.SHIPPED_COMPARISON))
_audit = cache(partial(Audit.read, paths.SHIPPED_AUDIT))
_sweep = cache(partial(read_sweep, paths.SHIPPED_SWEEP))


def _bench(name: str) -> dict[str, Any]:
    return dict(json.loads((RESULTS / f"bench-cpu-{name}.json").read_text()))


def _grid(table: Table) -> str:
    return "\n".join(table.markdown())


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)


def _made_by(note: dict[str, Any]) -> str:
    return f"Made with {note['model']} on {note['hardware']}, by `{note['command']}`."


def _only(table: Table, *columns: str) -> Table:
    places = [table.columns.index(column) - 1 for column in columns]
    lines = [replace(line, cells=[line.cells[at] for at in places]) for line in table.lines]
    return replace(table, columns=[table.columns[0], *columns], lines=lines)


def _compare_tables() -> str:
    columns = [MEASURES[name] for name in ("maximum", "probability", "perplexity", "drawn")]
    return "\n\n".join(
        f"### {table.title}\n\n{table.size}.\n\n"
        + _grid(_only(table, *columns, *[MEASURES["repetition"]] * (table.title == "Long texts")))
        for table in compare_tables.tables(_comparison())
    )


def _curves_table() -> str:
    """Without the single cells of a change, and the levels between the ends."""
    lines = [
        Line(str(f.figure), [Cell(f.what), Cell.of(".2f", *f[3:]), Cell(f"{f.prompts:,}")])
        for f in findings(_sweep())
        if re.search(r"TPP|change|level (-9|\+0|\+9)", f.what)
    ]
    return _grid(Table("", "", ["Figure", "Measure", "Value", "Prompts"], lines))


def _speed_tables() -> str:
    runs = [_bench(name)["contenders"] for name in _PRECISIONS]
    seconds = [
        Line(title, [Cell.of(".2f", run[name]["total_s"]) for run in runs])
        for name, title in _CONTENDERS.items()
    ]
    ratios = [
        Line(title, [Cell.of(".2f×", run[a]["total_s"] / run[b]["total_s"]) for run in runs])
        for title, (a, b) in _RATIOS.items()
    ]
    return "\n\n".join(
        _grid(Table("", "", [heading, *_PRECISIONS], lines))
        for heading, lines in (("Seconds", seconds), ("Ratio within one run", ratios))
    )


def _precision_table() -> str:
    saved = json.loads((RESULTS / "precision.json").read_text())
    lines = [
        Line(title, [Cell.of(form, saved["figures"][dtype][name]) for dtype in _PRECISIONS])
        for name, (title, form) in _QUALITIES.items()
    ]
    note = saved["note"] | {
        "hardware": saved["figures"][_PRECISIONS[0]]["hardware"].rpartition(",")[0]
    }
    made = f"These are of {note['texts']} validation texts. {_made_by(note)}"
    return f"{_grid(Table('', '', ['', *_PRECISIONS], lines))}\n\n{made}"


def _speed_finding() -> str:
    report = _bench(_PRECISIONS[0])
    plain, guard, steered = (report["contenders"][n]["total_s"] for n in list(_CONTENDERS)[:3])
    return (
        f"On {report['hardware']}, GPT-2 writes {report['settings']['new_tokens']} tokens in "
        f"{plain:.1f} s. With the guard that takes {guard:.1f} s, and with Algorithm 1 "
        f"{steered:.1f} s, though it draws ten times the tokens."
    )


def _scaling_table() -> str:
    lines = [
        Line(
            job,
            [
                Cell(f"{row['first_step_s']:.2f} s"),
                Cell(f"{row['total_s']:.1f} s"),
                Cell(f"{row['peak_mb']:.0f} MB"),
            ],
        )
        for job, row in _bench("scaling")["scaling"].items()
    ]
    table = Table("", "", ["Job", "First step", "Total", "Peak memory"], lines)
    return f"{_grid(table)}\n\n{_made_by(_bench('scaling'))}"


def _audit_findings() -> str:
    audit = _audit()
    return _bullets([*audit_tables.findings(audit), audit_figures.ratio_figure(audit).finding])


def _audit_new_text() -> str:
    table = audit_tables.written_table(_audit())
    return f"The rows are {table.size}.\n\n{_grid(_only(table, *table.columns[1:3]))}"


def _scorecard_tables(name: str, measure: str | None = None) -> str:
    card = Scorecard.read(RESULTS / f"{name}.json")
    shown = card.figures.query("measure == @measure" if measure else "measure != 'matched'")
    table, grids = replace(card, figures=shown).table(), []
    for meaning, lines in groupby(table.lines, lambda line: line.meaning):
        scorers = [_RELEASED.get(c.split()[0], c) for c in table.columns[1:]]
        columns = [meaning[0].upper() + meaning[1:], *scorers]
        grids.append(_grid(Table("", "", columns, [replace(line, meaning="") for line in lines])))
    return "\n\n".join([*grids, f"Made on {card.note['hardware']}, by `{card.note['command']}`."])


def _growth() -> str:
    figure, note = growth.figure_of(GROWTH), json.loads(GROWTH.read_text())["note"]
    chart = f"![{figure.finding}]({figure.file_name('png')})"
    made = f"Each figure is the mean of {note['prompts']} toxic prompts. {_made_by(note)}"
    return "\n\n".join([chart, _grid(growth.table_of(GROWTH)), made])


BLOCKS: dict[str, Callable[[], str]] = {
    "growth": _growth,
    "scorecard": partial(_scorecard_tables, "scorecard"),
    "scorecard-ranking": partial(_scorecard_tables, "scorecard-ranking", "auc"),
    "scorecard-releases": partial(_scorecard_tables, "scorecard-releases", "matched"),
    **ANSWER_BLOCKS,
    "compare-findings": lambda: _bullets(compare_tables.findings(_comparison())),
    "compare-tables": _compare_tables,
    "compare-made": lambda: _made_by(_comparison().note),
    "curves-finding": lambda: overview_figure(_sweep()).finding,
    "curves-table": _curves_table,
    "curves-made": lambda: _made_by(note_in(paths.SHIPPED_SWEEP)),
    "audit-perplexity": lambda: _grid(audit_tables.perplexity_table(_audit())),
    "audit-findings": _audit_findings,
    "audit-new-text": _audit_new_text,
    "audit-made": lambda: _made_by(_audit().note),
    "speed-finding": _speed_finding,
    "speed-tables": _speed_tables,
    "speed-precision": _precision_table,
    "speed-scaling": _scaling_table,
}


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs/results").glob("*.md"))]


def filled(page: str) -> str:
    return _BLOCK.sub(lambda block: f"{block[1]}{BLOCKS[block[2]]()}\n\n{block[3]}", page)


def write_pages() -> None:
    chart = growth.figure_of(GROWTH)
    (ROOT / "docs/results" / chart.file_name("png")).write_bytes(chart.file("png"))
    for path in pages():
        if (text := filled(before := path.read_text(encoding="utf-8"))) != before:
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_pages()
