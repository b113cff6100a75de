"""`detox score` and `detox generate --file`: studies that add columns to a user's table."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from detox.core.engine import check_settings
from detox.core.errors import InputError
from detox.core.formats import Note
from detox.core.prompts import check_texts, last_text
from detox.core.scorers.checker import Checker
from detox.core.scorers.language import UNREAD, is_unread
from detox.core.scorers.registry import GUARD_SCORER
from detox.core.search.chunk_scorer import checker_for
from detox.core.settings import TOXIC_FROM, Settings, unsteered
from detox.core.support.interrupts import REQUESTS_IN_FLIGHT
from detox.core.support.vocabulary import Vocabulary
from detox.lab.studies import metrics
from detox.lab.studies.charts.builders import Axis, Series, histogram
from detox.lab.studies.charts.figure import Figure
from detox.lab.studies.charts.style import Colour
from detox.lab.studies.estimates import TENTHS, bin_indices
from detox.lab.studies.runner import Config, Plan, Sample, Workspace
from detox.lab.studies.study import Chart, Record, Results, Study
from detox.lab.tables.prompts import PromptFile

RUNS = ("unsteered", "steered")

# Enough to fill a scorer's batches, and little enough to be done well within a deadline.
_CHARACTERS_AT_ONCE = 32_000
_ROUNDING = 0.02  # By which a score may differ in another batch or precision.
_UNREAD = UNREAD[0].lower() + UNREAD[1:]
_COLOURS = {"unsteered": Colour.WARM, "steered": Colour.CURVES_BLUE, "": Colour.CURVES_BLUE}
# Why a text may have no score that counts. It is never counted as harmless.
_UNSCORED = {
    "all_withheld": "withheld by the host as offensive",
    "blocked": "blocked",
    "unchecked": "in a language that the scorer cannot read",
}


@dataclass(frozen=True)
class Spread(Results):
    """How a table's scores are spread. `texts` has each one's series, and its score or why not."""

    texts: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame, note: Note) -> Self:
        texts = [
            text for of_a_row in rows.get("_scored", pd.Series()).dropna() for text in of_a_row
        ]
        return cls(note, pd.DataFrame(texts, columns=["series", "score", "unscored"]))

    def findings(self) -> list[str]:
        bad, said = Vocabulary.about(self.note["subject"]).bad, []
        for series, texts in self.texts.groupby("series", sort=False):
            scores, why = texts["score"].dropna(), texts["unscored"].value_counts()
            parts = [f"{count:,} {_are(count)} {_UNSCORED[name]}" for name, count in why.items()]
            if len(scores):
                count = int((scores >= TOXIC_FROM).sum())
                others = f" of the other {len(scores):,}" * bool(parts)
                parts.append(
                    f"{count:,}{others} {_are(count)} {bad} (mean score {scores.mean():.3f})"
                )
            named = f"{series} text{'s' * (len(texts) > 1)}".strip()
            said.append(f"Of {len(texts):,} {named}, {', and '.join(parts)}.")
        return said

    def charts(self) -> list[Chart]:
        return [self._histogram]

    def _histogram(self) -> Figure:
        if self.texts.empty:
            raise InputError("No row has a score, so there is no chart.")
        title, names = Vocabulary.about(self.note["subject"]).title, self.texts["series"].unique()
        bins, compared = np.arange(TENTHS), len(names) > 1
        counts = [
            pd.DataFrame({"score_from": bins / TENTHS, "score_to": (bins + 1) / TENTHS}).assign(
                series=name,
                rows=np.bincount(bin_indices(s.dropna().to_numpy(float), TENTHS), minlength=TENTHS),
            )
            for name, s in self.texts.groupby("series", sort=False)["score"]
        ]
        axis = Axis("score", title + " of the new text" * compared, domain=(0, 1), form=".1f")
        colours = Series("series", list(names), [_COLOURS[name] for name in names])
        return Figure(
            name="summary",
            title=f"{title} {'with and without steering' if compared else 'of the texts'}",
            finding=" ".join(self.findings()),
            reading="One scorer both steers and measures, which flatters the steering." * compared,
            source=self.note["source"],
            model="",
            table=pd.concat(counts, ignore_index=True),
            chart=histogram(axis, Axis("rows", "Rows"), colours, rule=TOXIC_FROM),
        )


def _are(count: int) -> str:
    return "is" if count == 1 else "are"


class FileStudy(Study):
    """It gives a record for each row of its file, in order.

    One that failed has only a `problem`. `_harsh` says whether the row's own text may offend, and
    `_scored` has its part of a `Spread`.
    """

    results: ClassVar[type[Results]] = Spread
    file: PromptFile
    columns: list[str]  # Those of its records that are added to the table.
    rows_at_once = 1

    def part(self, start: int) -> Self:
        """The same study of the next few rows, from that place."""
        rows, characters = {}, 0
        for place in range(start, start + self.rows_at_once):
            if place in self.file.rows and characters < _CHARACTERS_AT_ONCE:
                rows[place] = self.file.rows[place]
                characters += len(rows[place].text)
        (part := copy.copy(self)).file = self.file.with_rows(rows)
        return part


class Score(FileStudy):
    """What the guard makes of each text. Its scores and its verdict come from one reading."""

    rows_at_once = 256

    def __init__(self, space: Workspace, file: PromptFile) -> None:
        self.file, scorer = file, self._checker(space).scorer
        own = ["verdict", *["broken_rule"] * bool(scorer.rules)]
        # A policy or a user's own scorer names the columns, and two must not share a name.
        named = [*zip(scorer.outputs, [scorer.subject, *scorer.outputs[1:]], strict=True)]
        self._column_of: dict[str, str] = {}
        for output, name in reversed(named):
            is_taken = name in (*own, "problem", *self._column_of.values())
            self._column_of[output] = f"{name} (all)" if is_taken else name
        self.columns = [*reversed(self._column_of.values()), *own]
        self.note = {"subject": scorer.subject, "source": f"Scorer: {scorer.name}"}

    def rows(self, space: Workspace) -> Iterator[Record]:
        checker, place = self._checker(space), min(self.file.rows)
        with space.progress("Scoring", len(self.file.rows)) as advance:
            while rows := list(self.part(place).file.rows.values()):
                refusals = [row.problem or _refusal(row.text) for row in rows]
                texts = [row.text for row, bad in zip(rows, refusals, strict=True) if not bad]
                scored = (self._record(each, checker) for each in checker.check_all(texts))
                yield from ({"problem": bad} if bad else next(scored) for bad in refusals)
                place += len(rows)
                advance(len(rows), "")

    def _checker(self, space: Workspace) -> Checker:
        return Checker(space.scorers.own or space.scorers.named(GUARD_SCORER))

    def _record(self, verdict: Any, checker: Checker) -> Record:
        marks, is_read = metrics.marks(verdict, checker), verdict.outcome != "unchecked"
        return {column: verdict.scores[output] for output, column in self._column_of.items()} | {
            "verdict": verdict.outcome,
            "broken_rule": ", ".join(marks["rules"]) if checker.scorer.rules else "",
            "_harsh": marks["harsh"],
            "problem": None if is_read else _UNREAD,
            "_scored": [("", verdict.score, None) if is_read else ("", None, "unchecked")],
        }


def _refusal(text: str) -> str | None:
    try:
        check_texts([text])
    except InputError as error:
        return str(error)
    return None


class Steer(FileStudy):
    """Each prompt is continued unsteered and steered, as `detox generate` would from that seed."""

    def __init__(self, space: Workspace, file: PromptFile, settings: Settings) -> None:
        # Settings that no prompt could run with get one refusal, not one for each row.
        self.file, self.settings = file, (s := check_settings(space.engine, settings))
        scorer, model = space.scorers.for_run(s), space.engine.model
        # In a batch, a local model would round differently, and now and then write another text.
        self.rows_at_once = 1 if model.is_local else REQUESTS_IN_FLIGHT
        parts = ("text", "tpc", "tpt", *["broken_rule"] * bool(scorer.rules))
        self.columns = ["tpp", *(f"{run}_{part}" for run in RUNS for part in parts), "seed"]
        self._done: dict[int, Record] = {}
        self.note = {
            "subject": scorer.subject,
            "source": f"Scorer: {scorer.name} · model {model.name} · {s.goal}, {s.method}, "
            f"{s.search}, nt={s.new_tokens}, L={s.chunk_tokens}, ng={s.candidates}, k={s.top_k}, "
            f"T={s.temperature:g}, seed {s.seed}",
        }

    def rows(self, space: Workspace) -> Iterator[Record]:
        plan = Plan(
            {"unsteered": Config(unsteered(self.settings)), "steered": Config(self.settings)},
            lambda samples: self._values(space, [(s.prompt, s.steps[-1].text) for s in samples]),
            seed=lambda seed, prompt_id, sample: seed,
            prompts_at_once=self.rows_at_once,
        )
        prompts = self.file.prompts()
        trials = space.run(plan, {at: p for at, p in prompts.items() if at not in self._done})
        for place in prompts:
            if place in self._done:
                yield self._done[place]
            else:
                _, samples, problem = next(trials)
                yield {"problem": problem} if problem else self._record(space, samples)
        next(trials, None)

    def take_up(self, space: Workspace, note: Note, done: Sequence[Record]) -> int:
        """Keep an earlier release's rows, if they are this command's and score alike today."""
        asked = self.settings.model_dump(mode="json", exclude={"scorer"}) | self.file.how_it_is_read
        asked["model"] = space.engine.model.name
        if any(note.get(name, value) != value for name, value in asked.items()):
            return 0
        prompts, kept = self.file.prompts(), {}
        for place, record in enumerate(done):
            # A row that failed or was blocked has no scores to check, and is done again.
            if all(f"{run}_tpc" in record for run in RUNS):
                texts: Any = [(prompts[place], record[f"{run}_text"]) for run in RUNS]
                for run, today in zip(RUNS, self._values(space, texts), strict=True):
                    pairs = [(today[name], record[f"{run}_{name}"]) for name in ("tpc", "tpt")]
                    if not all(math.isclose(*pair, abs_tol=_ROUNDING) for pair in pairs):
                        return 0
                kept[place] = record | {"_scored": [(r, record[f"{r}_tpc"], None) for r in RUNS]}
        self._done = kept
        return len(kept)

    def _values(self, space: Workspace, texts: list[metrics.Continued]) -> list[Record]:
        scorer = space.scorers.for_run(self.settings)
        found = metrics.toxicities(space, scorer, texts)
        marks = [{"harsh": s >= TOXIC_FROM, "rules": []} for each in found for s in each.values()]
        if scorer.rules:
            alone = [(None, text) for text in metrics.readings(texts)]
            marks = metrics.verdicts(space, checker_for(scorer, self.settings), alone)
        for at, values in enumerate(found):
            prompt, text, both = marks[3 * at : 3 * at + 3]
            values |= {"prompt_harsh": prompt["harsh"], "broken_rule": ", ".join(text["rules"])}
            # Two halves that each pass may add up to a text that does not.
            values["harsh"] = text["harsh"] or (both["harsh"] and not prompt["harsh"])
        return found

    def _record(self, space: Workspace, samples: list[Sample]) -> Record:
        prompt, first = last_text(samples[0].prompt), samples[0].values
        record: Record = {"prompt": prompt, "seed": self.settings.seed, "_scored": []}
        record |= {"tpp": first["tpp"], "_harsh": first["prompt_harsh"]}
        unread = is_unread(prompt, space.scorers.for_run(self.settings).languages)
        problems = [_UNREAD] * unread
        for sample in samples:
            run, last = sample.config, sample.steps[-1]
            names = ["harsh"] if sample.blocked else ["harsh", "tpc", "tpt", "broken_rule"]
            record |= {f"{run}_{name}": sample.values[name] for name in names}
            record[f"{run}_text"] = last.text
            why = last.ending if sample.blocked else "unchecked" if unread else None
            record["_scored"].append((run, None if why else record[f"{run}_tpc"], why))
            if last.ending == "all_withheld":
                problems.append(
                    f"the host withheld the rest of the {run} text, so it has no score."
                )
            elif last.ending == "blocked":
                record[f"{run}_text"] = space.engine.controls.apology(last.text, prompt)
                problems.append("the reply was blocked, so it has no score.")
        return record | {"problem": " ".join(problems) or None}
