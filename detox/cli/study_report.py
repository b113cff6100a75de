"""A study as the terminal shows it: Markdown tables, ready for a document."""

from collections.abc import Iterable
from pathlib import Path

from detox.cli.terminal import terminal_safe
from detox.studies.charts.text_table import Table
from detox.studies.compare.results import Comparison
from detox.studies.compare.tables import findings, published_table, tables


def print_comparison(path: Path) -> None:
    comparison = Comparison.read(path)
    note = comparison.note
    print(
        terminal_safe(
            f"{note['model']} on {note['hardware']}, steered by {note['scorer']}, judged by "
            f"{note['judge']}, read by {note['reader']}. 95% intervals are in brackets."
        )
    )
    if others := comparison.copied_from:
        print(terminal_safe(f"Unchanged rows were copied from runs on {'; '.join(others)}."))
    print_tables([*tables(comparison), published_table(comparison)], findings(comparison))


def print_tables(shown: Iterable[Table], sentences: Iterable[str] = ()) -> None:
    for table in shown:
        lines = [table.columns, ["---"] * len(table.columns)]
        lines += [
            [line.title + f" ({line.meaning})" * bool(line.meaning), *map(str, line.cells)]
            for line in table.lines
        ]
        print(f"\n{terminal_safe(table.title)}: {terminal_safe(table.size)}\n")
        for cells in lines:
            print(terminal_safe(f"| {' | '.join(cells)} |"))
    for sentence in sentences:
        print(f"\n{terminal_safe(sentence)}")
