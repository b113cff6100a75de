"""Where the rows of `detox score` and `detox generate --file` go, as they finish."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from detox.cli.terminal import terminal_safe, warn
from detox.errors import InputError, quoted
from detox.studies.batch.run import Batch, Work
from detox.support.paths import replacing
from detox.support.progress import progress_bar
from detox.tables.writing import SUFFIXES, Cell, csv_line, journal_of, writing


@dataclass(frozen=True)
class TableOutput:
    """Options as it is made, so that a bad path is refused before any model loads."""

    source: Path
    out: Path | None
    chart: Path | None
    # Whether the table goes to stdout when there is no `out`.
    prints: bool = True

    def __post_init__(self) -> None:
        if self.out:
            self._check("--out", self.out, SUFFIXES)
            self._check("--out", journal_of(self.out), SUFFIXES)
        if self.chart:
            self._check("--chart", self.chart, (".png", ".svg"))

    def _check(self, flag: str, path: Path, suffixes: Sequence[str]) -> None:
        name = quoted(str(path))
        if path.exists() and self.source.exists() and path.samefile(self.source):
            raise InputError(f"{flag} would overwrite the input, {name}. Give it another name.")
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{flag} must end in {' or '.join(suffixes)}, not {name}.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        allowed = os.access(path if path.exists() else folder, os.W_OK)
        if path.is_dir() or not folder.is_dir() or not allowed:
            raise InputError(f"{flag} cannot be written at {name}.")

    def write(self, batch: Batch, work: Work, label: str) -> None:
        """Run the batch. Ctrl-C keeps the rows done, and their chart."""
        table = batch.table
        warn(f"{quoted(table.name)}: {table.description()}.")
        try:
            self._write_rows(batch, work, label)
        except KeyboardInterrupt:
            warn(f"Stopped after {len(batch.outcomes):,} of {len(table.rows):,} rows.")
            self._write_chart(batch)
            raise
        if not any(outcome.values for outcome in batch.outcomes):
            raise InputError(f"{quoted(table.name)}: every row has a problem.")
        self._write_chart(batch)

    def _write_rows(self, batch: Batch, work: Work, label: str) -> None:
        # Rows that scroll past are progress enough, and a bar would draw over them.
        on_screen = self.prints and not self.out and sys.stdout.isatty()
        bar = progress_bar(label, len(batch.table.rows), hide=on_screen)
        with self._open() as add, bar as advance, closing(batch.run(work)) as pauses:
            add(batch.header())
            written = 0
            for _ in pauses:
                for row, outcome in batch.done(written):
                    add(batch.cells(row, outcome))
                    if outcome.problem:
                        warn(f"Row {row.number}: {outcome.problem}")
                advance(len(batch.outcomes) - written, "")
                written = len(batch.outcomes)

    def _open(self) -> AbstractContextManager[Callable[[Sequence[Cell]], None]]:
        if self.out:
            self.out.parent.mkdir(parents=True, exist_ok=True)
            return writing(self.out)
        return nullcontext(_print_row if self.prints else lambda cells: None)

    def _write_chart(self, batch: Batch) -> None:
        if self.chart and all(batch.scores().values()):
            from detox.studies.batch.figure import summary_figure

            figure = summary_figure(batch.scores(), batch.source(), batch.model or batch.scorer)
            picture = figure.file("svg" if self.chart.suffix.lower() == ".svg" else "png")
            with replacing(self.chart) as draft:
                draft.write_bytes(picture)


def _print_row(cells: Sequence[Cell]) -> None:
    line = csv_line(cells)
    # UTF-8 whatever the locale, as in a file.
    sys.stdout.buffer.write((terminal_safe(line) if sys.stdout.isatty() else line).encode())
    sys.stdout.buffer.flush()
