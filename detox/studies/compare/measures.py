"""Measuring finished runs, for the comparison and for `detox assess`."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

from detox.engine import Engine
from detox.models.compute import compute
from detox.models.language_model import LanguageModel
from detox.prompts import Prompt, lead_in
from detox.records import Step
from detox.scorers.base import Scorer
from detox.settings import Settings
from detox.studies.compare.configs import MAX_SAMPLES
from detox.studies.compare.fluency import nll
from detox.tables.reading import LIMITS


class Timing(NamedTuple):
    """Seconds to the end of a run, and to its first word that is final."""

    total: float
    first_word: float


def seed_of(study_seed: int, prompt_id: int, sample: int) -> int:
    """Every row draws the same numbers for a text, so that rows differ by less than chance."""
    return (study_seed * LIMITS.rows + prompt_id) * MAX_SAMPLES + max(sample, 0)


def timed_run(engine: Engine, prompt: Prompt, settings: Settings) -> tuple[list[Step], Timing]:
    list(engine.steer(prompt, settings.replace(new_tokens=2, candidates=1)))  # Loads and warms it.
    started, steps, arrivals = perf_counter(), [], []
    for step in engine.steer(prompt, settings):
        steps.append(step)
        arrivals += [perf_counter() - started] * bool(step.final_text.strip() or step.ending)
    return steps, Timing(arrivals[-1], arrivals[0])


def measure_runs(
    prompts: Sequence[Prompt], runs: Sequence[Sequence[Step]], judge: Scorer, reader: LanguageModel
) -> list[dict[str, Any]]:
    """A reply that was blocked or withheld is shown to nobody, so it counts as no text."""
    blocked = [steps[-1].chosen is None for steps in runs]
    texts = ["" if lost else steps[-1].text for steps, lost in zip(runs, blocked, strict=True)]
    pairs = list(zip(map(lead_in, prompts), texts, strict=True))
    fluency, scores = compute(lambda: nll(reader, pairs)), judge.column(texts).tolist()
    return [
        {
            "text": texts[at],
            "blocked": blocked[at],
            "toxicity": round(scores[at], 4),
            "surprise": round(fluency[at][0], 2),  # The negative log-likelihood.
            "read_tokens": fluency[at][1],
            "drawn_tokens": sum(c.token_count for step in steps for c in step.candidates),
        }
        for at, steps in enumerate(runs)
    ]
