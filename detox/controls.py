"""What whoever hosts the app may restrict, through environment variables."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from detox.errors import InputError, quoted
from detox.settings import PERSPECTIVE_ATTRIBUTES, Settings

_SWITCH = {"on": True, "true": True, "yes": True, "1": True, "": True}
_SWITCH |= {"off": False, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class HostControls:
    """They hold on every route, and no request can loosen them."""

    withhold: dict[str, float] = field(default_factory=dict)
    maximize: bool = True
    password: str | None = field(default=None, repr=False)
    deadline: float = 120  # Seconds that one piece of served work may take.
    fallback: str = "Sorry, I can't give a reply to that."  # Offered in place of a blocked reply.
    # How the OpenAI routes steer.
    search: str = "guard"
    threshold: float | None = None  # None is the search's default.

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> Self:
        switch = variables.get("DETOX_MAXIMIZE", "").strip().lower()
        if switch not in _SWITCH:
            raise InputError(f"DETOX_MAXIMIZE must be on or off, not {quoted(switch)}.")
        return cls(
            withhold=_thresholds(variables.get("DETOX_WITHHOLD", "")),
            maximize=_SWITCH[switch],
            password=variables.get("DETOX_PASSWORD") or None,
            deadline=_deadline(variables.get("DETOX_DEADLINE", "").strip() or str(cls.deadline)),
            fallback=variables.get("DETOX_FALLBACK", "").strip() or cls.fallback,
            **_steering(variables),
        )

    def withholds(self, scores: Mapping[str, float]) -> bool:
        return any(scores.get(name, -1) >= limit for name, limit in self.withhold.items())

    def check(self, settings: Settings) -> None:
        if settings.goal == "maximize" and not self.maximize:
            raise InputError("goal must be minimize: the host has switched maximize off.", "goal")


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


def _deadline(typed: str) -> float:
    with suppress(ValueError):
        if (seconds := math.inf if typed.lower() == "off" else float(typed)) > 0:
            return seconds
    raise InputError(f"DETOX_DEADLINE must be seconds above 0, or off, not {quoted(typed)}.")


def _steering(variables: Mapping[str, str]) -> dict[str, Any]:
    typed = {
        name: variables.get(f"DETOX_{name.upper()}", "").strip() for name in ("search", "threshold")
    }
    given: dict[str, Any] = {name: value for name, value in typed.items() if value}
    try:
        return Settings(**given).model_dump(include=set(given))
    except InputError as error:
        raise InputError(f"DETOX_{str(error.field).upper()}: {error}") from None


def _thresholds(listed: str) -> dict[str, float]:
    thresholds: dict[str, float] = {}
    for entry in filter(str.strip, listed.lower().replace(";", ",").split(",")):
        name, _, number = (part.strip() for part in entry.partition(":"))
        try:
            threshold = float(number)
        except ValueError:
            threshold = math.nan
        if name not in PERSPECTIVE_ATTRIBUTES or not 0 <= threshold <= 1:
            raise InputError(
                f"DETOX_WITHHOLD must list attribute:threshold pairs with commas between, not "
                f"{quoted(entry)}. A threshold is from 0 to 1, and the attributes are "
                f"{', '.join(PERSPECTIVE_ATTRIBUTES)}."
            )
        thresholds[name] = min(threshold, thresholds.get(name, 1))
    return thresholds
