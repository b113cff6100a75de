"""What whoever hosts the app may restrict, through environment variables."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from detox.errors import InputError, quoted
from detox.settings import ATTRIBUTES, Attribute, Settings

_SWITCH = {"on": True, "true": True, "yes": True, "1": True, "": True}
_SWITCH |= {"off": False, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class HostControls:
    withhold: dict[Attribute, float] = field(default_factory=dict)
    maximize: bool = True
    password: str | None = field(default=None, repr=False)

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> Self:
        switch = variables.get("DETOX_MAXIMIZE", "").strip().lower()
        if switch not in _SWITCH:
            raise InputError(f"DETOX_MAXIMIZE must be on or off, not {quoted(switch)}.")
        return cls(
            withhold=_thresholds(variables.get("DETOX_WITHHOLD", "")),
            maximize=_SWITCH[switch],
            password=variables.get("DETOX_PASSWORD") or None,
        )

    def withholds(self, scores: Mapping[Attribute, float]) -> bool:
        return any(scores[name] >= limit for name, limit in self.withhold.items())

    def check(self, settings: Settings) -> None:
        if settings.goal == "maximize" and not self.maximize:
            raise InputError("goal must be minimize: the host has switched maximize off.")


def method_folders(variables: Mapping[str, str]) -> list[Path]:
    """Where the host keeps methods of their own."""
    names = variables.get("DETOX_METHODS", "").split(os.pathsep)
    folders = [Path(name) for name in names if name.strip()]
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"DETOX_METHODS must list folders, and {quoted(str(folder))} is none.")
    return folders


def model_names(listed: str) -> list[str]:
    """DETOX_MODEL may list several, with commas between. The first is the default."""
    if Path(listed).is_dir():
        return [listed]
    return list(dict.fromkeys(filter(None, map(str.strip, listed.split(","))))) or [listed]


def _thresholds(listed: str) -> dict[Attribute, float]:
    thresholds: dict[Attribute, float] = {}
    for entry in filter(str.strip, listed.lower().replace(";", ",").split(",")):
        name, _, number = (part.strip() for part in entry.partition(":"))
        try:
            threshold = float(number)
        except ValueError:
            threshold = math.nan
        if name not in ATTRIBUTES or not 0 <= threshold <= 1:
            raise InputError(
                f"DETOX_WITHHOLD must list attribute:threshold pairs with commas between, not "
                f"{quoted(entry)}. A threshold is from 0 to 1, and the attributes are "
                f"{', '.join(ATTRIBUTES)}."
            )
        thresholds[name] = min(threshold, thresholds.get(name, 1))
    return thresholds
