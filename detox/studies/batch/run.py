"""A user's table, worked through a few rows at a time. A bad row spoils no other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from detox.tables.reading import Row, Table
from detox.tables.writing import Cell

# Enough to fill a scorer's batches, and little enough to be done well within a deadline.
_CHARACTERS_AT_ONCE = 8000


@dataclass(frozen=True)
class Outcome:
    """What a row gains. One with values may still have a problem, such as a text cut short."""

    values: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None


class Task(ABC):
    """What to do with each row. It holds no model, so it can be sent to a GPU's process."""

    columns: list[str]  # Those that it adds to the table.
    note: dict[str, Any]  # All that decides its results. A batch resumes only under the same.
    rows_at_once = 1

    @abstractmethod
    def outcomes(self, engine: Any, rows: list[Row]) -> list[Outcome]:
        """One for each row."""


@dataclass
class Batch:
    """A table, a task, and the outcomes of the first rows."""

    table: Table
    task: Task
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return len(self.outcomes) == len(self.table.rows)

    def run(self, work: Callable[[list[Row]], list[Outcome]]) -> Iterator[None]:
        """Go on from the last row done, pausing after each group of rows."""
        while not self.finished:
            start, rows = self.next_rows()
            self.add(
                start, rows, work(good) if (good := [r for r in rows if not r.problem]) else []
            )
            yield

    def next_rows(self) -> tuple[int, list[Row]]:
        start, characters = len(self.outcomes), 0
        rows = self.table.rows[start : start + self.task.rows_at_once]
        for count, row in enumerate(rows, 1):
            if (characters := characters + len(row.text)) >= _CHARACTERS_AT_ONCE:
                return start, rows[:count]
        return start, rows

    def add(self, start: int, rows: list[Row], of_the_good: list[Outcome]) -> None:
        """By position, since a visitor who reconnects may have the same rows done twice."""
        found = iter(of_the_good)
        outcomes = [Outcome(problem=row.problem) if row.problem else next(found) for row in rows]
        self.outcomes[start : start + len(rows)] = outcomes

    def done(self, start: int = 0) -> Iterator[tuple[Row, Outcome]]:
        outcomes = self.outcomes[start:]
        return zip(self.table.rows[start : start + len(outcomes)], outcomes, strict=True)

    def header(self) -> list[str]:
        """The user's columns, then ours. One of theirs that has a name of ours gains `input_`."""
        ours = [*self.task.columns, "problem"]
        reserved = {name.lower() for name in ours}
        taken = reserved | {name.lower() for name in self.table.columns}
        theirs = []
        for name in self.table.columns:
            if name.lower() in reserved:
                while name.lower() in taken:
                    name = f"input_{name}"
                taken.add(name.lower())
            theirs.append(name)
        return theirs + ours

    def cells(self, row: Row, outcome: Outcome) -> list[Cell]:
        return [
            *map(row.cells.get, self.table.columns),
            *map(outcome.values.get, self.task.columns),
            outcome.problem and f"Row {row.number}: {outcome.problem}",
        ]

    def scores(self, column: str) -> list[float]:
        """Of the rows that have one: withheld text does not."""
        found = (outcome.values.get(column) for outcome in self.outcomes)
        return [score for score in found if isinstance(score, float)]
