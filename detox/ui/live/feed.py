"""Runs as the browser's player reads them: messages, each with a record and its markup."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from detox.records import Run
from detox.scorers.language import NOT_ENGLISH, is_not_english
from detox.scorers.registry import SCORERS
from detox.settings import chunk_length
from detox.ui.rendering import render
from detox.ui.wording.runs import RunDescription

_HEADER = {
    "prompt",
    "messages",
    "message_scores",
    "settings",
    "model",
    "scorer",
    "subject",
    "rules",
    "hardware",
    "tpp",
}
Message = dict[str, Any]


class Feed:
    """`known` has the number of steps that the browser already holds of each lane."""

    def __init__(self, known: Mapping[int, int] | None = None) -> None:
        self._sent = dict(known or {})

    @classmethod
    def of(cls, runs: Sequence[Run]) -> list[Message]:
        feed = cls()
        return [message for lane, run in enumerate(runs) for message in feed.news(lane, run)]

    def news(self, lane: int, run: Run) -> Iterator[Message]:
        """Whatever is new in a lane's run."""
        about = RunDescription(run)
        if lane not in self._sent:
            yield {"kind": "lane", "lane": lane, **_lane(about)}
        for step in run.steps[self._sent.get(lane, 0) :]:
            yield {
                "kind": "step",
                "lane": lane,
                "step": step.model_dump(mode="json"),
                "measure": run.measures[step.index].model_dump(),
                # A beam's best path may later run through any of those kept.
                "chunks": {
                    index: render("run.html", "chunk", about, step, index) for index in step.kept
                },
                "panel": render("run.html", "panel", about, step),
            }
        self._sent[lane] = len(run.steps)
        if run.ending:
            ending = run.model_dump(include={"interrupted", "fallback"})
            yield {
                "kind": "end",
                "lane": lane,
                **ending,
                "outcome": render("run.html", "outcome", about),
            }


def _lane(about: RunDescription) -> Message:
    run = about.run
    is_foreign = (run.scorer in SCORERS or run.rules) and is_not_english(run.prompt)
    return {
        "run": run.model_dump(mode="json", include=_HEADER),
        "type": about.kind,
        "title": about.title,
        "card": render("run.html", "lane", about, NOT_ENGLISH if is_foreign else ""),
        # For the chart.
        "expectedSteps": -(-run.settings.new_tokens // chunk_length(run.settings)),
        "isTree": about.entry.keeps_several,
        "line": about.line,
        "scoreName": about.words.score,
    }
