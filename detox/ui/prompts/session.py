"""One viewer's file and results. They live in memory only, and go with the viewer's state."""

import base64
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath

from detox.errors import InputError, quoted
from detox.server.worker import Worker, seconds_for
from detox.settings import Settings
from detox.studies.batch.figure import summary_figure
from detox.studies.batch.run import RUNS, Batch, Outcome, score_on, steer_on
from detox.studies.charts.figure import Figure
from detox.tables.reading import ColumnError, Limits, Table, parse_table
from detox.tables.writing import table_file

PAGE_LIMITS = Limits(megabytes=20, rows=50_000, cells=2_000_000)

_LONGEST_NAME = 255
_NO_FILE = "Choose a file of prompts first."


@dataclass
class UploadSession:
    name: str = ""
    content: bytes = field(default=b"", repr=False)
    columns: list[str] = field(default_factory=list)
    table: Table | None = field(default=None, repr=False)
    batch: Batch | None = field(default=None, repr=False)
    problem: str | None = None
    running: bool = False
    # The settings as they were typed, where the seed may be left to chance.
    _asked: Settings | None = None
    _runner: object = None

    def open(self, upload: object) -> None:
        """Take what the page's script sends: a name, a size and, unless too large, the bytes."""
        self.name, self.content, self.columns, self.table = "", b"", [], None
        match upload:
            case {"name": str(name), "size": int(size), "base64": str(encoded)}:
                try:
                    name.encode()
                    content = base64.b64decode(encoded)
                except ValueError:
                    raise InputError(_NO_FILE) from None
            case _:
                raise InputError(_NO_FILE)
        name = name[-_LONGEST_NAME:]
        try:
            self.table = parse_table(name, content, None, PAGE_LIMITS, size)
        except ColumnError as error:
            self.name, self.content, self.columns = name, content, error.columns
            raise
        self.name, self.content, self.columns = name, content, self.table.columns

    def choose(self, column: object) -> Table:
        if not self.content:
            raise InputError(_NO_FILE)
        if not isinstance(column, str | None):
            raise InputError(f"column must be a column's name, not {quoted(column)}.")
        table = self.table
        if table is None or (column and column != table.text_column):
            self.table = table = parse_table(self.name, self.content, column, PAGE_LIMITS)
        return table

    def begin(self, worker: Worker, column: object, settings: Settings | None) -> None:
        """Set up a batch, or take up a stopped one that is asked for again."""
        table, batch = self.choose(column), self.batch
        if not batch or batch.finished or batch.table is not table or settings != self._asked:
            if settings:
                self.batch = Batch.steering(table, settings, worker.engine)
            else:
                self.batch = Batch.scoring(table, worker.engine._scorer)
        self._asked, self._runner, self.running = settings, None, True

    def run(self, worker: Worker) -> Generator[None, None, None]:
        """Work through the batch until it ends or is stopped, pausing at every step."""
        if not self.running or not self.batch or self._runner:
            return
        self._runner = runner = object()
        try:
            with closing(self.batch.run(partial(_work, worker, self.batch.settings))) as pauses:
                for _ in pauses:
                    if not self.running or self._runner is not runner:
                        return
                    yield
        except InputError as error:  # Not one row's fault: a spent GPU quota, for one.
            self.problem = str(error)
        finally:
            if self._runner is runner:
                self.running = False

    def figure(self) -> Figure:
        batch = self._results()
        return summary_figure(batch.scores(), batch.source(), batch.model or batch.scorer)

    def file(self, kind: str) -> tuple[str, bytes]:
        batch = self._results()
        name = f"{PurePath(batch.table.name).stem}-{'steered' if batch.settings else 'scored'}"
        rows = (batch.cells(row, outcome) for row, outcome in batch.done())
        return f"{name}.{kind}", table_file(kind, [batch.header(), *rows])

    def _results(self) -> Batch:
        if not self.batch or not self.batch.outcomes:
            raise InputError("No row is done yet.")
        return self.batch


def _work(
    worker: Worker, settings: Settings | None, texts: list[str]
) -> Generator[Outcome | None, None, None]:
    if settings:
        return worker.stream(partial(steer_on, texts, settings), seconds_for(settings, len(RUNS)))
    return worker.stream(partial(score_on, texts))
