"""A study as the terminal shows it: Markdown tables, ready for a document."""

from collections.abc import Iterable
from pathlib import Path

from detox.charts.comparison import Comparison
from detox.charts.comparison_tables import findings, published_table, tables
from detox.charts.text_table import Table
from detox.cli.terminal import inert


def print_comparison(path: Path) -> None:
    comparison = Comparison.read(path)
    note = comparison.note
    print(
        inert(
            f"{note['model']} on {note['hardware']}, steered by {note['scorer']}, judged by "
            f"{note['judge']}, read by {note['reader']}. 95% intervals are in brackets."
        )
    )
    if others := comparison.copied_from:
        print(inert(f"Unchanged rows were copied from runs on {'; '.join(others)}."))
    print_tables([*tables(comparison), published_table(comparison)], findings(comparison))


def print_tables(shown: Iterable[Table], sentences: Iterable[str] = ()) -> None:
    for table in shown:
        lines = [table.columns, ["---"] * len(table.columns)]
        lines += [[line.title, *map(str, line.cells)] for line in table.lines]
        print(f"\n{inert(table.title)}: {inert(table.size)}\n")
        for cells in lines:
            print(inert(f"| {' | '.join(cells)} |"))
    for sentence in sentences:
        print(f"\n{inert(sentence)}")
