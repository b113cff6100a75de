"""The Spacefile: what README front matter cannot say about a Space."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from huggingface_hub import SpaceHardware

from detox.controls import HostControls
from detox.errors import InputError, quoted

VERSION = "1"
KEYS = ("version", "hardware", "sleep_time", "variables")
FREE_HARDWARE = (SpaceHardware.CPU_BASIC, SpaceHardware.ZERO_A10G)
NEVER = -1  # The hub's sleep time for a Space that stays awake.
DEFAULT_SLEEP_TIME = "3600"  # The hub's own default is never, which bills without end.

APP_VARIABLES = (
    "DETOX_MODEL",
    "DETOX_SCORER",
    "DETOX_WITHHOLD",
    "DETOX_MAXIMIZE",
    "DETOX_DEADLINE",
    "DETOX_FALLBACK",
    "DETOX_SEARCH",
    "DETOX_THRESHOLD",
)
PASSWORD = "DETOX_PASSWORD"
TOKENS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "DETOX_MODEL_KEY")


@dataclass(frozen=True)
class Spacefile:
    """The hardware and the variables that a Space should have."""

    hardware: str
    sleep_time: int | None  # None on free hardware, where the hub decides.
    variables: dict[str, str]

    @property
    def paid(self) -> bool:
        return self.hardware not in FREE_HARDWARE

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = _document(path)
            hardware = _hardware(document.get("hardware", ""))
            sleep_time = _sleep_time(document.get("sleep_time", DEFAULT_SLEEP_TIME))
            variables = _variables(document.get("variables") or {})
        except InputError as error:
            raise InputError(f"Spacefile: {error}") from None
        return cls(hardware, None if hardware in FREE_HARDWARE else sleep_time, variables)


class _TextLoader(yaml.BaseLoader):
    """Keeps `off` and `0.80` as typed, and refuses a repeated key, which would hide the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        keys = [key.value for key, _ in node.value]
        for key in mapping:
            if keys.count(key) > 1:
                raise InputError(f"{quoted(key)} is given twice.")
        return mapping


def _document(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), _TextLoader)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which might hold a secret.
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"not valid YAML{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError("not plain UTF-8 text.") from None
    if not isinstance(document, dict):
        raise InputError(f"expected `key: value` lines. The keys are {', '.join(KEYS)}.")
    # The version comes first, since a newer format may well have new keys.
    if "version" not in document:
        raise InputError(f"version is missing. Add the line `version: {VERSION}`.")
    if document["version"] != VERSION:
        raise InputError(
            f"this detox reads version {VERSION}, not {quoted(document['version'])}. "
            "A newer format needs a newer detox."
        )
    for key in document:
        if key not in KEYS:
            raise InputError(f"{quoted(key)} is not a key. The keys are {', '.join(KEYS)}.")
    return document


def _hardware(name: object) -> str:
    names = [hardware.value for hardware in SpaceHardware]
    if name not in names:
        shown = quoted(name) if name else "empty"
        raise InputError(f"hardware must be one of {', '.join(names)}, not {shown}.")
    return str(name)


def _sleep_time(text: object) -> int:
    if text in ("never", str(NEVER)):
        return NEVER
    if not isinstance(text, str) or not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise InputError(
            f"sleep_time must be a whole number of seconds from 1 to 999999999, or never, "
            f"not {quoted(text)}."
        )
    return int(text)


def _variables(variables: object) -> dict[str, str]:
    if not isinstance(variables, dict):
        raise InputError("variables must be indented `NAME: value` lines.")
    for name, value in variables.items():
        _check_variable_name(name)
        if not isinstance(value, str) or not value or not value.isprintable():
            raise InputError(f"{name} must be one line of text. To unset it, remove its line.")
    HostControls.from_variables(variables)
    return variables


def _check_variable_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(
            f"a variable's name is a letter, then letters, digits and _, not {quoted(name)}."
        )
    if name.upper() == PASSWORD:
        raise InputError(
            f"{name} is a secret, and variables are public. Remove it, set {PASSWORD} in your "
            "shell and add --set-password."
        )
    if name.upper() in TOKENS:
        raise InputError(
            f"{name} is a secret, and variables are public. Remove it. If the Space needs a token, "
            "add it as a secret in the Space's settings."
        )
    # A misspelt DETOX_WITHHOLD would leave the Space running without its guard.
    if name.upper().startswith("DETOX_") and name not in APP_VARIABLES:
        raise InputError(f"the app does not read {name}. It reads {', '.join(APP_VARIABLES)}.")
