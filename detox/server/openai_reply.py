"""A run as an OpenAI client wants it: pieces of text that are never taken back, then a reason."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from detox.engine import Engine
from detox.prompts import Prompt
from detox.records import Step
from detox.search.base import search_for
from detox.search.history import History
from detox.settings import Settings
from detox.support.interrupts import DeadlineReached

BLOCKED = "content_filter"
_REASONS = {"length": "length", "end_of_text": "stop", "blocked": BLOCKED, "all_withheld": BLOCKED}


class Finish(NamedTuple):
    """The last thing that `reply` yields."""

    reason: str
    prompt_tokens: int
    completion_tokens: int


def reply(
    engine: Engine, prompt: Prompt, settings: Settings, stops: Sequence[str]
) -> Iterator[str | Finish]:
    steps: list[Step] = []
    sent, text, reason = "", "", "length"
    try:
        with closing(engine.steer(prompt, settings)) as running:
            for step in running:
                steps.append(step)
                if found := [at for stop in stops if (at := step.text.find(stop)) >= 0]:
                    cut = step.text[: min(found)]
                    text, reason = cut, "stop" if _still_passes(engine, cut, settings) else BLOCKED
                    break
                text, reason = step.text, _REASONS[step.ending or "length"]
                if not step.ending and not _may_begin_a_stop(step.final_text, stops):
                    yield step.final_text[len(sent) :]
                    sent = step.final_text
    except DeadlineReached:
        if not steps:
            raise
    if reason != BLOCKED:
        yield text[len(sent) :]
    written = History(prompt, settings, steps).leader.token_count
    yield Finish(reason, engine.model.prompt_tokens(prompt), written)


def _still_passes(engine: Engine, cut: str, settings: Settings) -> bool:
    """A text that is cut in the middle of a chunk is a new text, which the guard has not read."""
    return not search_for(settings).scores_whole_text or engine.score([cut])[0] < settings.threshold


def _may_begin_a_stop(text: str, stops: Sequence[str]) -> bool:
    return any(text.endswith(stop[:length]) for stop in stops for length in range(1, len(stop)))
