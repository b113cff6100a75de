"""HTML from the macros in `templates`, with every value escaped."""

import json
import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from detox.runs import saved
from detox.settings import TOXIC_FROM, Settings
from detox.ui.labels import LABELS

STATIC = Path(__file__).parent / "static"
# What the live page and an export share, in order.
STAGE_STYLES = ("page.css", "stage.css", "candidates.css")
STAGE_SCRIPTS = ("lanes.js", "timeline.js", "tree.js", "stage.js", "player.js")
_SCRIPT_CONSTANTS = {
    "MAX_SAVED_BYTES": saved.MAX_BYTES,
    "RUN_FORMAT": saved.RUN_FORMAT,
    "SETTING_NAMES": list(Settings.model_fields),
    "TOXIC_FROM": TOXIC_FROM,
}

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(LABELS=LABELS, TOXIC_FROM=TOXIC_FROM, split=re.split)


def render(template_name: str, macro: str, *arguments: object) -> str:
    return str(getattr(TEMPLATES.get_template(template_name).module, macro)(*arguments))


def static(*names: str) -> str:
    """Files of `static`, one after another."""
    return "\n".join((STATIC / name).read_text(encoding="utf-8") for name in names)


def scripts(*names: str) -> str:
    """Scripts of `static`, after the constants that they share with the server."""
    constants = (f"const {name} = {json.dumps(v)};" for name, v in _SCRIPT_CONSTANTS.items())
    return "\n".join([*constants, static(*names)])
