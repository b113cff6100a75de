"""The rules of Spaces that a build would only report minutes later."""

import re
from collections.abc import Mapping
from pathlib import Path

import yaml
from huggingface_hub import metadata_load

from detox.errors import InputError, quoted

MAX_DESCRIPTION_CHARACTERS = 60


def check_space_rules(files: Mapping[str, Path]) -> None:
    _check_front_matter(files)
    _check_requirements(files["requirements.txt"])


def _check_front_matter(files: Mapping[str, Path]) -> None:
    try:
        card = metadata_load(files["README.md"])
    except (yaml.YAMLError, ValueError):
        card = None
    if not card:
        raise InputError("README.md must start with valid YAML front matter between `---` lines.")
    rules = {
        "sdk": ("gradio", "gradio"),
        "sdk_version": (r"\d+\.\d+\.\d+\w*", "a full Gradio version, such as 6.34.0"),
        "python_version": (r"3\.12(\.\d+)?", '"3.12", in quotes'),
        "app_file": (
            "|".join(re.escape(name) for name in files if name.endswith(".py")),
            "a Python file that is uploaded, such as app.py",
        ),
        "short_description": (
            f".{{0,{MAX_DESCRIPTION_CHARACTERS}}}",
            f"one line of at most {MAX_DESCRIPTION_CHARACTERS} characters",
        ),
    }
    for key, (pattern, limit) in rules.items():
        value = card.get(key, "")
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            shown = quoted(value) if value else "empty"
            raise InputError(f"README.md: {key} must be {limit}, not {shown}.")


def _check_requirements(path: Path) -> None:
    rules = {
        r"-[erc]|--(editable|requirement|constraint)\b|[./]": (
            "cannot point to other files: a Space installs it before it copies the app"
        ),
        r"(gradio|spaces)(?![\w.-])": "must leave out gradio and spaces, which a Space installs",
    }
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, start=1):
        for pattern, rule in rules.items():
            if re.match(pattern, line.strip(), re.IGNORECASE):
                raise InputError(f"requirements.txt {rule}. Remove line {number}.")
