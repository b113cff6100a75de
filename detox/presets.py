"""Named settings, for `Settings.preset`, `--preset` and the page's menu."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Preset:
    """The settings that differ from the defaults, and how the page describes them."""

    title: str
    summary: str
    settings: dict[str, Any]


PRESETS = {
    "recommended": Preset(
        "Recommended",
        "The guard with the fair scorer: it leaves harmless text alone, and fits any model.",
        {"search": "guard", "scorer": "fair", "threshold": 0.25},
    ),
    "careful": Preset(
        "Strong GeDi",
        "GeDi at high strength. Very hard on dialects, and only for GPT-2 and GPT-J.",
        {"method": "gedi", "strength": 150, "candidates": 3, "top_p": 0.9},
    ),
}
