"""What the Live tab's menus offer, for its template and for its script."""

import json
from collections.abc import Mapping
from typing import Any

from detox.catalogue import METHODS, PRESETS, SCORERS, SEARCHES, Entry
from detox.server.worker import Worker
from detox.settings import Settings

# A preset sets these, and any others that some preset names.
_OF_A_PRESET = ("method", "strength", "search", "scorer", "context", "pick", "threshold")


class Choices:
    """Each menu is a list of values with their titles."""

    def __init__(self, worker: Worker) -> None:
        self._worker, own = worker, worker.engine._scorer
        self.models = [(name, name.rpartition("/")[2]) for name in worker.engines]
        self.attributes = [(name, name.replace("_", " ").capitalize()) for name in own.outputs]
        self.methods = [(name, entry.title) for name, entry in METHODS.items()]
        self.searches = [(name, entry.title) for name, entry in SEARCHES.items()]
        self.presets = [("", "As published"), *((n, one.title) for n, one in PRESETS.items())]
        self.scorers = [("", SCORERS[own.name].title if own.name in SCORERS else own.name)]
        self.scorers += [(name, one.title) for name, one in SCORERS.items() if name != own.name]

    def as_json(self) -> str:
        own = SCORERS.get(self._worker.engine._scorer.name)
        menus: dict[str, Mapping[Any, Entry]] = {"method": METHODS, "search": SEARCHES}
        menus |= {"scorer": SCORERS, "preset": PRESETS}
        hints = {
            menu: {name: entry.summary for name, entry in entries.items()}
            for menu, entries in menus.items()
        }
        hints["scorer"][""] = own.summary if own else "The host’s own classifier."
        hints["preset"][""] = "Algorithm 1 on the plain model."
        named = {"": Settings(), **{name: Settings.preset(name) for name in PRESETS}}
        preset_fields = {*_OF_A_PRESET, *(f for one in PRESETS.values() for f in one.settings)}
        return json.dumps(
            {
                "hints": hints,
                "strengths": {name: entry.strength for name, entry in METHODS.items()},
                "misfits": {name: one._misfits() for name, one in self._worker.engines.items()},
                "presets": {n: one.model_dump(include=preset_fields) for n, one in named.items()},
            }
        )
