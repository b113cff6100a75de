"""An earlier audit, from which a method's figures are copied if nothing that made them changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from detox.errors import InputError, quoted
from detox.studies.audit.results import Audit

_SHARED = ("model", "embedder", "data", "seed", "new_tokens")
_SIZES = ("texts", "swept", "slow", "prompts", "samples")
_BY_METHOD = ("perplexity", "ratios", "written")


class PreviousAudit:
    """Only methods are copied: they are the slowest part, and no scorer steers them."""

    def __init__(self, path: Path) -> None:
        self._name, self._audit = path.name, Audit.read(path)

    def unchanged(self, note: dict[str, Any], swept: Mapping[str, Sequence[float]]) -> list[str]:
        """Of the methods in `swept`, which gives the further strengths that each is measured at."""
        old, ratios = self._audit.note, self._audit.ratios
        changed = [name for name in _SHARED + _SIZES if old.get(name) != note[name]]
        # The first scorer sorts the texts into their groups.
        changed += ["first scorer"] * (old["scorers"][0] != note["scorers"][0])
        if changed:
            raise InputError(f"{quoted(self._name)} was made with another {', '.join(changed)}.")
        return [
            name
            for name, weights in note["weights"].items()
            if name in swept
            and old.get("weights", {}).get(name) == weights
            and old["strengths"].get(name) == note["strengths"][name]
            and set(swept[name]) <= set(ratios["strength"][ratios["row"] == name])
        ]

    def completed(self, audit: Audit) -> Audit:
        """The new audit, with the rows that its note says are copied."""
        place = {name: at for at, name in enumerate(audit.note["strengths"])}
        tables = {}
        for name in _BY_METHOD:
            old = getattr(self._audit, name)
            both = pd.concat([old[old["row"].isin(audit.note["copied"])], getattr(audit, name)])
            tables[name] = both.sort_values(
                "row", key=lambda rows: rows.map(place), kind="stable", ignore_index=True
            )
        note = self._audit.note
        made = [*note.get("reused", []), {name: note[name] for name in ("command", "hardware")}]
        return replace(audit, note=audit.note | {"reused": made}, **tables)
