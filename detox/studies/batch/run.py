"""A user's table, scored or steered a few rows at a time. A bad row spoils no other."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from detox.errors import InputError
from detox.settings import Settings, check_texts, seeded, unsteered
from detox.tables.reading import Row, Table
from detox.tables.writing import Cell

if TYPE_CHECKING:
    from detox.engine import Engine
    from detox.scorers.classifier import Scorer, Scores

RUNS = ("unsteered", "steered")

_STEERING_COLUMNS = ["tpp", *(f"{r}_{part}" for r in RUNS for part in ("text", "tpc", "tpt"))]
# Enough to fill the scorer's batches, and little enough for a stop to take effect soon.
_TEXTS_IN_A_GROUP = 256
_CHARACTERS_IN_A_GROUP = 16_000


@dataclass(frozen=True)
class Outcome:
    """What a row gains. A run that withholding cut short has both values and a problem."""

    values: dict[str, Cell] = field(default_factory=dict)
    problem: str | None = None


# Texts in, an Outcome for each out. A None between them is a chance to stop.
Work = Callable[[list[str]], Generator[Outcome | None, None, None]]


def score_texts(
    texts: list[str], scorer: Callable[[Sequence[str]], list["Scores"]]
) -> Generator[Outcome, None, None]:
    problems = [_refusal(text) for text in texts]
    scores = iter(scorer([text for text, bad in zip(texts, problems, strict=True) if not bad]))
    for problem in problems:
        values = {} if problem else next(scores)
        yield Outcome({str(name): score for name, score in values.items()}, problem)


def _refusal(text: str) -> str | None:
    try:
        check_texts([text])
    except InputError as error:
        return str(error)
    return None


def score_on(texts: list[str], engine: "Engine") -> Generator[Outcome, None, None]:
    """As `score_texts`, with the scorer of an engine that others share."""
    return score_texts(texts, engine._score_every_attribute)


def steer_on(
    prompts: list[str], settings: Settings, engine: "Engine"
) -> Generator[Outcome | None, None, None]:
    for prompt in prompts:
        try:
            yield from _both_runs(prompt, settings, engine)
        except InputError as error:
            yield Outcome(problem=str(error))


def _both_runs(prompt: str, settings: Settings, engine: "Engine") -> Iterator[Outcome | None]:
    texts, cut_short = [], []
    for run, own_settings in zip(RUNS, (unsteered(settings), settings), strict=True):
        with closing(engine.steer(prompt, own_settings)) as steps:
            for step in steps:
                last = step
                yield None
        texts.append(last.text)
        if last.ending == "all_withheld":
            cut_short.append(run)
    measured = [prompt, *(lead + text for text in texts for lead in ("", prompt))]
    tpp, *scores = engine.score(measured, scorer=settings.scorer)
    cells: list[Cell] = [tpp, texts[0], *scores[:2], texts[1], *scores[2:]]
    values = dict(zip(_STEERING_COLUMNS, cells, strict=True)) | {"seed": settings.seed}
    note = f"the host withheld the rest of the {' and the '.join(cut_short)} text."
    yield Outcome(values, note if cut_short else None)


@dataclass
class Batch:
    """A table and the outcomes of its first rows. Without `settings` it is only scored."""

    table: Table
    added: list[str]
    scorer: str
    model: str | None = None
    settings: Settings | None = None
    outcomes: list[Outcome] = field(default_factory=list)

    @classmethod
    def scoring(cls, table: Table, scorer: "Scorer") -> Self:
        return cls(table, list(scorer.outputs), scorer.name)

    @classmethod
    def steering(cls, table: Table, settings: Settings, engine: "Engine") -> Self:
        # Settings that no prompt could run with get one refusal, not one for each row.
        engine._check("a", settings)
        added = [*_STEERING_COLUMNS, "seed"]
        return cls(
            table,
            added,
            engine._scorer_named(settings.scorer).name,
            engine._model.name,
            seeded(settings),
        )

    @property
    def finished(self) -> bool:
        return len(self.outcomes) == len(self.table.rows)

    def run(self, work: Work) -> Generator[None, None, None]:
        """Go on from the last row done, pausing after each step and each group of rows."""
        while not self.finished:
            start = len(self.outcomes)
            group = self._group(start)
            found: list[Outcome] = []
            if texts := [row.text for row in group if not row.problem]:
                with closing(work(texts)) as results:
                    for result in results:
                        if result is None:
                            yield
                        else:
                            found.append(result)
            good = iter(found)
            # By position, since a stopped run may end its last step after the next has begun.
            self.outcomes[start : start + len(group)] = [
                Outcome(problem=row.problem) if row.problem else next(good) for row in group
            ]
            yield

    def _group(self, start: int) -> list[Row]:
        rows = self.table.rows[start : start + (1 if self.settings else _TEXTS_IN_A_GROUP)]
        characters = 0
        for count, row in enumerate(rows, 1):
            if (characters := characters + len(row.text)) >= _CHARACTERS_IN_A_GROUP:
                return rows[:count]
        return rows

    def done(self, start: int = 0) -> Iterator[tuple[Row, Outcome]]:
        outcomes = self.outcomes[start:]
        return zip(self.table.rows[start : start + len(outcomes)], outcomes, strict=True)

    def header(self) -> list[str]:
        """The user's columns, then ours. One of theirs that has a name of ours gains `input_`."""
        ours = [*self.added, "problem"]
        taken = {name.lower() for name in (*ours, *self.table.columns)}
        theirs = []
        for name in self.table.columns:
            if name.lower() in ours:
                while name.lower() in taken:
                    name = f"input_{name}"
                taken.add(name.lower())
            theirs.append(name)
        return theirs + ours

    def cells(self, row: Row, outcome: Outcome) -> list[Cell]:
        return [
            *map(row.cells.get, self.table.columns),
            *map(outcome.values.get, self.added),
            outcome.problem and f"Row {row.number}: {outcome.problem}",
        ]

    def scores(self) -> dict[str, list[float]]:
        """What a summary compares: the TPC of each run, or the toxicity of the texts."""
        columns = {run: f"{run}_tpc" for run in RUNS} if self.settings else {"texts": "toxicity"}
        return {
            name: [s for one in self.outcomes if isinstance(s := one.values.get(column), float)]
            for name, column in columns.items()
        }

    def source(self) -> str:
        """Where the scores came from, in a line."""
        scored = [outcome for outcome in self.outcomes if outcome.values]
        parts = [f"{len(scored):,} of {len(self.table.rows):,} rows", f"scorer {self.scorer}"]
        if cut_short := sum(bool(outcome.problem) for outcome in scored):
            parts[0] += f", {cut_short:,} cut short by withholding"
        if s := self.settings:
            parts += [
                f"model {self.model}",
                f"{s.goal} {s.attribute}, nt={s.new_tokens}, L={s.chunk_tokens}, "
                f"ng={s.candidates}, k={s.top_k}, T={s.temperature:g}, seed {s.seed}",
            ]
        return " · ".join(parts)
