"""An earlier comparison, from which texts are copied where nothing that made them has changed."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from detox.errors import InputError, quoted
from detox.studies.compare.results import Comparison

_SHARED = ("model", "scorer", "judge", "reader", "data_sha256", "column", "seed")
_OF_A_ROW = ("settings", "weights", "scorer_weights")
# The prompt's id too: in another precision, a prompt near 0.5 can change piles and so places.
_KEY = ["row", "length", "place", "sample", "prompt_id"]


class PreviousResults:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        old, settings = Comparison.read(path), json.loads(json.dumps(settings))
        if changed := [name for name in _SHARED if old.note[name] != settings[name]]:
            raise InputError(f"{quoted(path.name)} was made with another {', '.join(changed)}.")
        unchanged = [
            name
            for name, row in settings["rows"].items()
            if all(old.note["rows"].get(name, {}).get(k) == row.get(k) for k in _OF_A_ROW)
        ]
        self._texts = old.texts[old.texts["row"].isin(unchanged)].set_index(_KEY, drop=False)
        own = {
            name: old.note[name]
            for name in ("command", "hardware", "processes", "seconds", "tokens")
        }
        self.made = [*old.note.get("reused", []), own]
        self.precision: str = old.note["precision"]

    def rows(self, keys: Sequence[tuple[str, int, int, int, int]]) -> pa.Table | None:
        """Those with these keys, if all are here."""
        places = self._texts.index.get_indexer(list(map(tuple, keys)))
        if (places < 0).any():
            return None
        return pa.Table.from_pandas(self._texts.iloc[places], preserve_index=False)
