"""DecodeContext the table of a study, with the note on how it was made."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from detox.errors import InputError, quoted

NOTE_KEY = b"detox"


def note_in(path: Path) -> dict[str, Any]:
    """Empty for a file that is damaged, or is not ours."""
    try:
        return dict(json.loads((pq.read_schema(path).metadata or {})[NOTE_KEY]))
    except (pa.ArrowException, OSError, KeyError, ValueError, TypeError, RecursionError):
        return {}


def read_study(path: Path, study: str, newest: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    """`study` is the command that makes such tables, and `newest` their latest format."""
    if not path.is_file():
        raise InputError(f"{quoted(path.name)} is missing. Make one with detox {study}.")
    note = note_in(path)
    with suppress(pa.ArrowException, OSError, KeyError, TypeError):
        if note["study"] == study and note["version"] <= newest:
            return pq.read_table(path).to_pandas(), note
        if note["study"] == study:
            raise InputError(f"{quoted(path.name)} was made by a newer detox. Upgrade to open it.")
    raise InputError(f"{quoted(path.name)} is damaged, or is not a table from detox {study}.")
