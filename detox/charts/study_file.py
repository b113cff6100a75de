"""Opening the table of a comparison or an audit, with the note on how it was made."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from detox.errors import InputError, quoted


def read_study(path: Path, study: str, newest: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    """`study` is the command that makes such tables, and `newest` their latest format."""
    if not path.is_file():
        raise InputError(f"{quoted(path.name)} is missing. Make one with detox {study}.")
    try:
        table = pq.read_table(path)
        note = dict(json.loads((table.schema.metadata or {})[b"detox"]))
    except (pa.ArrowException, OSError, KeyError, ValueError, TypeError):
        note = {}
    if note.get("study") != study:
        raise InputError(f"{quoted(path.name)} is damaged, or is not a table from detox {study}.")
    if note["version"] > newest:
        raise InputError(f"{quoted(path.name)} was made by a newer detox. Upgrade to open it.")
    return table.to_pandas(), note
