"""Which files of a checkout go to the Space."""

from collections.abc import Iterator
from pathlib import Path

from detox.errors import InputError, quoted

FILES = ("app.py", "README.md", "LICENSE", "NOTICE", "requirements.txt")
FOLDERS = ("detox/", "assets/")
_LITTER = ("__pycache__", ".pyc", ".draft", ".tmp", ".bak", ".orig", ".rej", ".swp", "~")


def bundle(checkout: Path) -> dict[str, Path]:
    """The files that the app needs, by their path in the Space."""
    files: dict[str, Path] = {}
    for name in FILES + FOLDERS:
        path = checkout / name
        if not (path.is_dir() if name in FOLDERS else path.is_file()):
            raise InputError(f"The Space needs {name}, and {quoted(str(checkout))} has none.")
        files |= {file.relative_to(checkout).as_posix(): file for file in _walk(path)}
    return files


def _walk(path: Path) -> Iterator[Path]:
    if path.name.startswith(".") or path.name.endswith(_LITTER):
        return
    # Following a link could publish a file from outside the checkout.
    if path.is_symlink():
        raise InputError(f"{quoted(str(path))} is a link. Replace it with a copy, or remove it.")
    if path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _walk(child)
    else:
        yield path
