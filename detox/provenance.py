"""What goes into the note that says how a weight or a table was made."""

import hashlib
import shlex
import sys
from pathlib import Path


def command_line() -> str:
    """The running command. Absolute paths are cut to their last part: they mean nothing elsewhere."""
    words = (Path(word).name if Path(word).is_absolute() else word for word in sys.argv[1:])
    return shlex.join(["detox", *words])


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
