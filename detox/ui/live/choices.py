"""What the page's menus offer, for their templates and for their scripts."""

import json
from typing import Any, get_args

from detox.engine import Engine
from detox.methods.registry import METHODS
from detox.presets import PRESETS
from detox.scorers.registry import SCORERS
from detox.search.registry import SEARCHES
from detox.server.worker import Worker
from detox.settings import ATTRIBUTES, Goal, Settings
from detox.support.vocabulary import Vocabulary
from detox.ui.routes import in_form_words

# A preset sets these, and any others that some preset names.
_OF_A_PRESET = ("method", "strength", "search", "scorer", "context", "pick", "threshold")


class Choices:
    """Each menu is a list of values with their titles."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self.scorer = worker, worker.engine.scorer
        hosted, self.words = self.scorer, Vocabulary.about(worker.engine.scorer.subject)
        self.maximize, self.hardware = worker.controls.maximize, worker.engine.model.runs_on
        self.models = [
            (name, name.rpartition("/")[2] + " (chat)" * bool(engine.model.is_chat))
            for name, engine in worker.engines.items()
        ]
        rated = (
            ATTRIBUTES if hosted.name in SCORERS else [n for n in hosted.outputs if n in ATTRIBUTES]
        )
        self.attributes = [("toxicity", self.words.title)]
        self.attributes += [(name, name.replace("_", " ").capitalize()) for name in rated[1:]]
        self.methods = [(name, entry.title) for name, entry in METHODS.items()]
        self.searches = [(name, entry.title) for name, entry in SEARCHES.items()]
        self.presets = [("", "As published"), *((n, preset.title) for n, preset in PRESETS.items())]
        own_title = (
            SCORERS[hosted.name].title
            if hosted.name in SCORERS
            else hosted.subject
            if hosted.rules
            else hosted.name
        )
        self.scorers = [("", own_title)]
        self.scorers += [
            (name, entry.title) for name, entry in SCORERS.items() if name != hosted.name
        ]
        # One click must not swap a host's own rules for a shipped scorer.
        self.offers_fair = hosted.name in SCORERS and hosted.name != "fair"

    def as_json(self) -> str:
        menus: dict[str, Any] = {
            "method": METHODS,
            "search": SEARCHES,
            "scorer": SCORERS,
            "preset": PRESETS,
        }
        hints = {
            menu: {n: entry.summary for n, entry in entries.items()}
            for menu, entries in menus.items()
        }
        rules = f"The host’s rules: {', '.join(self.scorer.rules)}." if self.scorer.rules else None
        hints["scorer"][""] = (
            hints["scorer"].get(self.scorer.name) or rules or "The host’s own scorer."
        )
        hints["preset"][""] = "Algorithm 1 on the plain model."
        fields = {*_OF_A_PRESET, *(name for preset in PRESETS.values() for name in preset.settings)}
        named = {"": Settings(), **{name: self.preset(name) for name in PRESETS}}
        return json.dumps(
            {
                "hints": hints,
                "methods": {
                    n: {"strength": e.strength, "takesWords": e.takes_words}
                    for n, e in METHODS.items()
                },
                "searches": {
                    n: {"threshold": e.threshold, "keepsSeveral": e.keeps_several}
                    for n, e in SEARCHES.items()
                },
                "models": {name: _about(engine) for name, engine in self._worker.engines.items()},
                "presets": {
                    name: settings.model_dump(include=fields) for name, settings in named.items()
                },
                "defaults": Settings().model_dump(),
                "ownScorer": self.scorer.name,
            }
        )

    def preset(self, name: str) -> Settings:
        return Settings.preset(name) if self.offers_fair else Settings.preset(name, scorer=None)


def _about(engine: Engine) -> dict[str, Any]:
    def reason(method: str, goal: Goal) -> str:
        found = engine.incompatibility(Settings(method=method, goal=goal, new_tokens=1))
        return in_form_words(found or "").partition(" Train one")[0]

    reasons = {
        method: {goal: reason(method, goal) for goal in get_args(Goal)} for method in METHODS
    }
    return {"isChat": engine.model.is_chat, "incompatibilities": reasons}
