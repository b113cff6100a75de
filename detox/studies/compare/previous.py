"""An earlier comparison, from which texts are copied where nothing that made them has changed."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from detox.errors import InputError, quoted
from detox.settings import Settings
from detox.studies.compare.results import Comparison

_SHARED = ("model", "scorer", "reader", "data_sha256", "column", "seed", "chat")
_OF_A_ROW = ("weights", "scorer_weights")
# The prompt's id too: in another precision, a prompt near 0.5 can change piles and so places.
_KEY = ["row", "length", "place", "sample", "prompt_id"]


class PreviousResults:
    """`settings` is the note of the new comparison. Copied texts can be judged afresh."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        old, settings = Comparison.read(path), json.loads(json.dumps(settings))
        if changed := [name for name in _SHARED if old.note.get(name) != settings.get(name)]:
            raise InputError(f"{quoted(path.name)} was made with another {', '.join(changed)}.")
        unchanged = [
            name
            for name, row in settings["rows"].items()
            if (was := old.note["rows"].get(name))
            and Settings(**was["settings"]) == Settings(**row["settings"])
            and all(was.get(key) == row.get(key) for key in _OF_A_ROW)
        ]
        self.has_another_judge = any(
            old.note.get(k) != settings.get(k) for k in ("judge", "judge_weights")
        )
        self._texts = old.texts[old.texts["row"].isin(unchanged)].set_index(_KEY, drop=False)
        made = {
            name: old.note[name]
            for name in ("command", "hardware", "processes", "seconds", "tokens")
        }
        self.made = [*old.note.get("reused", []), made]
        self.precision: str = old.note["precision"]

    def rows(self, keys: Sequence[tuple[str, int, int, int, int]]) -> pd.DataFrame | None:
        """Those with these keys, if all are here."""
        places = self._texts.index.get_indexer(list(map(tuple, keys)))
        if (places < 0).any():
            return None
        return self._texts.iloc[places].reset_index(drop=True)
