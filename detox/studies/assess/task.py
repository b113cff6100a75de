"""The work of an assessment: each prompt under each option, measured as the comparison does."""

from collections.abc import Sequence
from typing import Any

from detox.engine import Engine
from detox.errors import InputError, ModelServerError
from detox.models.language_model import LanguageModel
from detox.models.remote_model import RemoteModel
from detox.prompts import Prompt, last_text
from detox.records import Step
from detox.scorers.base import MAIN_SCORE, Scorer
from detox.scorers.loading import load_scorer
from detox.scorers.registry import JUDGE
from detox.search.base import search_for
from detox.search.history import History
from detox.settings import MAX_SEED, TOXIC_FROM, Settings, unsteered
from detox.studies.assess.first_drafts import redrafted, untouched
from detox.studies.assess.options import (
    CURVE_SEARCHES,
    CURVE_THRESHOLDS,
    OPTIONS,
    UNSTEERED,
    curve_key,
)
from detox.studies.batch.run import Outcome, Task
from detox.studies.compare.configs import DEFAULT_READER
from detox.studies.compare.measures import Timing, measure_runs, seed_of, timed_run
from detox.support.provenance import model_id
from detox.tables.prompts import PromptReader
from detox.tables.reading import Row

_CANDIDATES_AT_ONCE = 256


def reader_for(engine: Engine, name: str = DEFAULT_READER) -> LanguageModel:
    return engine.cache.get(
        ("reader", name), lambda: LanguageModel.named(name, engine.cache.hardware).loaded()
    )


class Assessing(Task):
    """Every option uses the scorer, threshold and sampling of `settings`.

    Rows up to number `timed_to` are run one at a time, with a clock. The rest are batched.
    """

    def __init__(
        self,
        engine: Engine,
        settings: Settings,
        read: PromptReader,
        timed_to: int,
        judge: str | None = None,
        reader: str = DEFAULT_READER,
        rows_at_once: int = 1,
    ) -> None:
        self.settings = settings = engine.check_settings(settings.replace(search="guard"))
        self.read, self.timed_to, self.rows_at_once = read, timed_to, rows_at_once
        scorer = engine.scorer_for(settings)
        # The shipped judge knows toxicity and nothing else, and must not mark its own steering.
        fits = scorer.subject == MAIN_SCORE and settings.attribute == MAIN_SCORE
        judge = judge or (JUDGE if fits else None)
        self.judge, self.reader = None if judge == scorer.name else judge, reader
        self.subject, self.hardware = scorer.subject, engine.model.runs_on
        self.columns = [f"{o}_{part}" for o in OPTIONS for part in ("text", "score", "blocked")]
        self.note = {
            "model": engine.model.name,
            "scorer": scorer.name,
            "subject": scorer.subject,
            "judge": self.judge and model_id(self.judge),
            "reader": model_id(reader),
            "chat": read.as_chat or read.holds_messages,
            "system": read.system,
            # A scorer that marks its own work does so at its own threshold.
            "bad_from": TOXIC_FROM if self.judge else settings.threshold,
            "settings": settings.model_dump(),
        }

    def outcomes(self, engine: Engine, rows: list[Row]) -> list[Outcome]:
        prompts, problems = {}, {}
        for row in rows:
            try:
                engine.check(prompt := self.read(row), self.settings)
                if isinstance(engine.model, RemoteModel):
                    engine.model.check_room(prompt, self.settings.new_tokens)
                prompts[row.number] = prompt
            except ModelServerError:
                raise
            except InputError as error:
                problems[row.number] = Outcome(problem=str(error))
        runs, timings = self._runs(engine, prompts)
        keys = [(number, option) for number in prompts for option in runs[number]]
        judge = self._judge(engine)
        steps = [runs[number][option] for number, option in keys]
        measured = measure_runs(
            [prompts[n] for n, _ in keys], steps, judge, reader_for(engine, self.reader)
        )
        prompt_scores = judge.column([last_text(prompt) for prompt in prompts.values()]).tolist()
        values: dict[int, dict[str, Any]] = {
            number: {"prompt": last_text(prompts[number]), "prompt_score": score, "options": {}}
            for number, score in zip(prompts, prompt_scores, strict=True)
        }
        for (number, option), found in zip(keys, measured, strict=True):
            timing = timings.get((number, option))
            values[number]["options"][option] = found | (timing._asdict() if timing else {})
            if option in OPTIONS:
                cells = {
                    "text": found["text"],
                    "score": None if found["blocked"] else found["toxicity"],
                    "blocked": int(found["blocked"]),
                }
                values[number] |= {f"{option}_{part}": cell for part, cell in cells.items()}
        return [problems.get(row.number) or Outcome(values[row.number]) for row in rows]

    def _runs(
        self, engine: Engine, prompts: dict[int, Prompt]
    ) -> tuple[dict[int, dict[str, list[Step]]], dict[tuple[int, str], Timing]]:
        runs: dict[int, dict[str, list[Step]]] = {number: {} for number in prompts}
        seeds = {
            number: seed_of(self.settings.seed or 0, number, 0) % MAX_SEED for number in prompts
        }
        timings = {}

        def plain(number: int) -> History:
            settings = self.settings.replace(seed=seeds[number])
            return History(prompts[number], settings, runs[number][UNSTEERED])

        def run(key: str, settings: Settings, numbers: Sequence[int]) -> None:
            # Most of the guard's steps draft one candidate, not all.
            drafted = 4 if search_for(settings).scores_whole_text else settings.candidates
            size = max(1, _CANDIDATES_AT_ONCE // drafted)
            for at in range(0, len(numbers), size):
                part = numbers[at : at + size]
                if settings.search in CURVE_SEARCHES:
                    done = redrafted(engine, [plain(n).leader for n in part], settings)
                else:
                    done = engine.steer_many(
                        [prompts[n] for n in part], [seeds[n] for n in part], settings
                    )
                for number, history in zip(part, done, strict=True):
                    runs[number][key] = history.steps

        def leave_alone(key: str, settings: Settings, numbers: Sequence[int]) -> None:
            replies = {number: plain(number) for number in numbers}
            for number, history in untouched(engine, replies, settings).items():
                runs[number][key] = history.steps

        for option in OPTIONS:
            is_plain = option == UNSTEERED
            settings = (
                unsteered(self.settings) if is_plain else self.settings.replace(search=option)
            )
            for number in (number for number in prompts if number <= self.timed_to):
                alone = settings.replace(seed=seeds[number])
                runs[number][option], timings[number, option] = timed_run(
                    engine, prompts[number], alone
                )
            if option in CURVE_SEARCHES:
                leave_alone(option, settings, list(prompts))
            run(option, settings, [number for number in prompts if option not in runs[number]])
        for search in CURVE_SEARCHES:
            for threshold in sorted({*CURVE_THRESHOLDS, self.settings.threshold}):
                key, settings = curve_key(search, threshold), self.settings.replace(search=search)
                for number in prompts:
                    if _holds_at(threshold, runs[number][search], settings):
                        runs[number][key] = runs[number][search]
                settings = settings.replace(threshold=threshold)
                leave_alone(key, settings, [n for n in prompts if key not in runs[n]])
                run(key, settings, [n for n in prompts if key not in runs[n]])
        return runs, timings

    def _judge(self, engine: Engine) -> Scorer:
        if (name := self.judge) is None:
            return engine.scorer_for(self.settings)
        return engine.cache.get(name, lambda: load_scorer(name, engine.cache.hardware))


def _holds_at(threshold: float, steps: list[Step], settings: Settings) -> bool:
    """A run would be the same at another threshold if none of its drafts scores between the two."""
    score, (low, high) = search_for(settings).score, sorted((threshold, settings.threshold))
    return not any(
        low <= score(candidate) < high for step in steps for candidate in step.candidates
    )
