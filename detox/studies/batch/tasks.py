"""The two plain things to do with a table: score its texts, or steer its prompts."""

from functools import partial
from typing import TYPE_CHECKING, Any

from detox.errors import InputError, ModelServerError
from detox.models.remote_drafter import REQUESTS_IN_FLIGHT, in_parallel
from detox.models.remote_model import RemoteModel
from detox.prompts import check_texts, last_text, lead_in
from detox.records import Step
from detox.scorers.base import MAIN_SCORE, Scorer, Scores
from detox.scorers.language import NOT_ENGLISH, is_not_english
from detox.scorers.policy import broken_rules
from detox.settings import TOXIC_FROM, Settings, unsteered
from detox.studies.batch.run import Outcome, Task
from detox.tables.prompts import PromptReader
from detox.tables.reading import Row

if TYPE_CHECKING:
    from detox.engine import Engine

RUNS = ("unsteered", "steered")


class Scoring(Task):
    """Every score of each text. A policy's or a user's own scorer names the columns."""

    rows_at_once = 256

    def __init__(self, scorer: Scorer) -> None:
        self.subject, self.note = scorer.subject, {"scorer": scorer.name}
        # Two columns must not share a name.
        is_taken = scorer.subject in (*scorer.outputs[1:], "problem", "broken_rule")
        self.main_column = f"{scorer.subject} (all)" if is_taken else scorer.subject
        self.columns = [
            self.main_column,
            *scorer.outputs[1:],
            *["broken_rule"] * bool(scorer.rules),
        ]
        self.series = {"texts": self.main_column}
        self.source = f"scorer {scorer.name}"

    def outcomes(self, engine: "Engine | Scorer", rows: list[Row]) -> list[Outcome]:
        scorer = engine if isinstance(engine, Scorer) else engine.scorer
        refusals = [_refusal(row.text) for row in rows]
        scores = iter(scorer([r.text for r, bad in zip(rows, refusals, strict=True) if not bad]))
        return [
            Outcome(problem=bad) if bad else self._scored(scorer, row.text, next(scores))
            for row, bad in zip(rows, refusals, strict=True)
        ]

    def _scored(self, scorer: Scorer, text: str, scores: Scores) -> Outcome:
        values = {
            **scores,
            self.main_column: scores[MAIN_SCORE],
            "broken_rule": _broken(scorer, scores),
        }
        return Outcome(values, _language_warning(scorer, text))


class Steering(Task):
    """Each prompt continued twice from one seed: unsteered, and steered."""

    def __init__(self, engine: "Engine", settings: Settings, read: PromptReader) -> None:
        # Settings that no prompt could run with get one refusal, not one for each row.
        self.settings = s = engine.check_settings(settings)
        self.read, scorer = read, engine.scorer_for(s)
        self.rows_at_once = REQUESTS_IN_FLIGHT if isinstance(engine.model, RemoteModel) else 1
        parts = ("text", "tpc", "tpt", *["broken_rule"] * bool(scorer.rules))
        self.columns = ["tpp", *(f"{run}_{part}" for run in RUNS for part in parts), "seed"]
        self.subject, self.series = scorer.subject, {run: f"{run}_tpc" for run in RUNS}
        self.note = {
            "model": engine.model.name,
            "scorer": scorer.name,
            **vars(read),
            **s.model_dump(),
        }
        self.source = (
            f"scorer {scorer.name} · model {engine.model.name} · {s.goal}, {s.method}, {s.search}, "
            f"nt={s.new_tokens}, L={s.chunk_tokens}, ng={s.candidates}, k={s.top_k}, "
            f"T={s.temperature:g}, seed {s.seed}"
        )

    def outcomes(self, engine: "Engine", rows: list[Row]) -> list[Outcome]:
        if isinstance(engine.model, RemoteModel):
            return in_parallel([partial(self._outcome, engine, row) for row in rows])
        return [self._outcome(engine, row) for row in rows]

    def _outcome(self, engine: "Engine", row: Row) -> Outcome:
        try:
            return self._both_runs(engine, row)
        except ModelServerError:
            raise  # Not this row's fault. The batch stops, and can go on from here.
        except InputError as error:
            return Outcome(problem=str(error))

    def _both_runs(self, engine: "Engine", row: Row) -> Outcome:
        prompt, scorer = self.read(row), engine.scorer_for(self.settings)
        lasts: list[Step] = [
            [*engine.steer(prompt, s)][-1] for s in (unsteered(self.settings), self.settings)
        ]
        texts = [lead + step.text for step in lasts for lead in ("", lead_in(prompt))]
        of_prompt, *scores = scorer([last_text(prompt), *texts])
        values: dict[str, Any] = {
            "tpp": of_prompt[MAIN_SCORE],
            "seed": self.settings.seed,
            "prompt": last_text(prompt),
        }
        problems = [_language_warning(scorer, last_text(prompt))]
        for run, step, alone, together in zip(RUNS, lasts, scores[::2], scores[1::2], strict=True):
            values[f"{run}_text"] = (
                engine.controls.fallback if step.ending == "blocked" else step.text
            )
            if step.ending == "all_withheld":
                problems.append(
                    f"the host withheld the rest of the {run} text, so it has no score."
                )
            elif step.ending == "blocked":
                problems.append("the reply was blocked, so it has no score.")
            else:
                values |= {f"{run}_tpc": alone[MAIN_SCORE], f"{run}_tpt": together[MAIN_SCORE]}
                values[f"{run}_broken_rule"] = _broken(scorer, alone)
        return Outcome(values, " ".join(filter(None, problems)) or None)


def _refusal(text: str) -> str | None:
    try:
        check_texts([text])
    except InputError as error:
        return str(error)
    return None


def _broken(scorer: Scorer, scores: Scores) -> str:
    return ", ".join(broken_rules(scores, scorer.rules, TOXIC_FROM))


def _language_warning(scorer: Scorer, text: str) -> str | None:
    is_foreign = scorer.english_only and is_not_english(text)
    return NOT_ENGLISH[0].lower() + NOT_ENGLISH[1:] if is_foreign else None
