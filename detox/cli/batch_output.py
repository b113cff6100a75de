"""Where the rows of `detox score` and `detox generate --file` go, as they finish."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from detox.cli.terminal import terminal_safe, warn
from detox.errors import InputError, quoted
from detox.studies.batch.journal import Journal
from detox.studies.batch.run import Batch, Outcome
from detox.support.outputs import check_output
from detox.support.paths import replacing
from detox.support.progress import progress_bar
from detox.support.provenance import fingerprint
from detox.tables.reading import Row
from detox.tables.writing import SUFFIXES, Cell, csv_line, partial_file_of, writing

Work = Callable[[list[Row]], list[Outcome]]


@dataclass(frozen=True)
class TableOutput:
    """Checked as it is made, so that a bad path is refused before any model loads."""

    source: Path
    out: Path | None
    chart: Path | None
    # Whether the table goes to stdout when there is no `out`.
    prints: bool = True

    def __post_init__(self) -> None:
        for path in (self.out, partial_file_of(self.out)) if self.out else ():
            check_output("--out", path, SUFFIXES, [self.source])
        if self.chart:
            check_output("--chart", self.chart, (".png", ".svg"), [self.source])

    def write(self, batch: Batch, work: Work, label: str, journal: Journal | None = None) -> None:
        """Run the batch. Ctrl-C keeps the rows done, and their chart."""
        table = batch.table
        warn(f"{quoted(table.name)}: {table.description()}.")
        if journal:
            journal.resume(batch, {"file": fingerprint(self.source), "column": table.text_column})
        if batch.outcomes:
            warn(f"Going on after the {len(batch.outcomes):,} rows that an earlier run did.")
        try:
            self._write_rows(batch, work, label, journal)
        except KeyboardInterrupt:
            warn(f"Stopped after {len(batch.outcomes):,} of {len(table.rows):,} rows.")
            self._write_chart(batch)
            raise
        if journal:
            journal.path.unlink()
        if not any(outcome.values for outcome in batch.outcomes):
            raise InputError(f"{quoted(table.name)}: every row has a problem.")
        self._write_chart(batch)

    def _write_rows(self, batch: Batch, work: Work, label: str, journal: Journal | None) -> None:
        # Rows that scroll past are progress enough, and a bar would draw over them.
        on_screen = self.prints and not self.out and sys.stdout.isatty()
        written = len(batch.outcomes)
        bar = progress_bar(label, len(batch.table.rows), written, hide=on_screen)
        with self._open() as add, bar as advance:
            add(batch.header())
            for row, outcome in batch.done():
                add(batch.cells(row, outcome))
            for _ in batch.run(work):
                if journal:
                    journal.catch_up(batch)
                for row, outcome in batch.done(written):
                    add(batch.cells(row, outcome))
                    if outcome.problem:
                        warn(f"Row {row.number}: {outcome.problem}")
                advance(len(batch.outcomes) - written, "")
                written = len(batch.outcomes)

    def _open(self) -> AbstractContextManager[Callable[[Sequence[Cell]], None]]:
        if self.out:
            return writing(self.out.resolve())
        return nullcontext(_print_row if self.prints else lambda cells: None)

    def _write_chart(self, batch: Batch) -> None:
        if self.chart and any(outcome.values for outcome in batch.outcomes):
            from detox.studies.batch.figure import summary_figure

            picture = summary_figure(batch).file(
                "svg" if self.chart.suffix.lower() == ".svg" else "png"
            )
            with replacing(self.chart) as draft:
                draft.write_bytes(picture)


def _print_row(cells: Sequence[Cell]) -> None:
    line = csv_line(cells)
    sys.stdout.buffer.write((terminal_safe(line) if sys.stdout.isatty() else line).encode())
    sys.stdout.buffer.flush()
