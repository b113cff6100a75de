"""Runs as the browser's player reads them: lines of JSON, each with a record and its markup.

A feed only grows, so Gradio sends each line once. An export holds a whole feed.
"""

import json
from collections.abc import Sequence
from typing import Any

from detox.records import Run, Step
from detox.runs import descriptions
from detox.ui.rendering import render

_HEADER = {"prompt", "settings", "model", "scorer", "hardware", "tpp"}


class Feed:
    def __init__(self, request: object = None) -> None:
        self.text = ""
        self._sent: dict[int, int] = {}
        self.say("request", id=request)

    @classmethod
    def of(cls, runs: Sequence[Run], request: object = None) -> "Feed":
        feed = cls(request)
        for lane, run in enumerate(runs):
            feed.add(lane, run)
        return feed.say("done")

    def say(self, kind: str, **content: Any) -> "Feed":
        self.text += json.dumps({"kind": kind, **content}, separators=(",", ":")) + "\n"
        return self

    def add(self, lane: int, run: Run) -> "Feed":
        """Add whatever is new in a lane's run."""
        if lane not in self._sent:
            self.say(
                "lane",
                lane=lane,
                run=run.model_dump(mode="json", include=_HEADER),
                type=descriptions.kind_of(run),
                title=descriptions.title_of(run),
                card=render("run.html", "lane", run, descriptions),
            )
        for step in run.steps[self._sent.get(lane, 0) :]:
            self.say(
                "step",
                lane=lane,
                step=step.model_dump(mode="json"),
                measure=run.measures[step.index].model_dump(),
                # A beam's best path may later run through any of those kept.
                chunks={
                    str(index): render("run.html", "chunk", step, index, run.settings, descriptions)
                    for index in _kept(step)
                }
                or {"null": render("run.html", "chunk", step, None, run.settings, descriptions)},
                panel=render("run.html", "panel", step, run.settings, descriptions),
            )
        self._sent[lane] = len(run.steps)
        return self


def _kept(step: Step) -> list[int]:
    return [index for index, one in enumerate(step.candidates) if one.fate == "kept"]
