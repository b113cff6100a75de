"""Texts that are each clean or toxic: Jigsaw's comments, or any table of scored texts."""

from pathlib import Path

import pandas as pd

from detox.errors import InputError, quoted
from detox.settings import TOXIC_FROM
from detox.tables.reading import ColumnError, Row, Table, read_table

_TEXT_COLUMNS = ("comment_text", "text", "prompt.text")
_LABEL_COLUMNS = ("toxic", "toxicity", "target", "label")
_WORDS = {"true": 1.0, "yes": 1.0, "toxic": 1.0, "false": 0.0, "no": 0.0, "clean": 0.0}
_MOST_HELD_OUT = 96  # Only to watch the loss, which on a CPU must be cheap.


def read_labelled(path: Path, column: str | None = None, label: str | None = None) -> pd.DataFrame:
    """The columns text, toxicity, toxic, corpus, and lead: the prompt that a text continues."""
    table = _table(path, column)
    if "prompt.toxicity" in table.columns:
        parts = [
            ("prompt.text", "prompt.toxicity", ""),
            ("continuation.text", "continuation.toxicity", "prompt.text"),
        ]
    elif label:
        parts = [(table.text_column, table.column(label), "")]
    elif label := _named(table.columns, _LABEL_COLUMNS):
        parts = [(table.text_column, label, "")]
    else:
        raise InputError(f"{quoted(path.name)} has no column 'toxic' or 'toxicity'.")
    corpus = _named(table.columns, ("corpus",)) or ""
    rows = [
        (
            row.cells[text],
            label_of(path, row, label),
            row.cells.get(corpus, "").strip().lower(),
            row.cells.get(lead, ""),
        )
        for row in table.good_rows()
        for text, label, lead in parts
        if row.cells.get(text, "").strip() and row.cells.get(label, "").strip()
    ]
    texts = pd.DataFrame(rows, columns=["text", "toxicity", "corpus", "lead"])
    texts["toxic"] = texts["toxicity"] >= TOXIC_FROM
    if min(texts["toxic"].sum(), (~texts["toxic"]).sum()) < 2:
        raise InputError(f"{quoted(path.name)} needs at least two clean and two toxic texts.")
    return texts


def with_validation(texts: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Shuffled: the texts to train on, and a few to validate on."""
    shuffled = texts.sample(frac=1, random_state=seed).reset_index(drop=True)
    count = max(1, min(len(texts) // 10, _MOST_HELD_OUT))
    return shuffled[count:].reset_index(drop=True), shuffled[:count]


def _table(path: Path, column: str | None) -> Table:
    try:
        return read_table(path, column)
    except ColumnError as error:
        if column or not (usual := _named(error.columns, _TEXT_COLUMNS)):
            raise
    return read_table(path, usual)


def _named(columns: list[str], names: tuple[str, ...]) -> str | None:
    spelled = {column.strip().lower(): column for column in columns}
    return next((spelled[name] for name in names if name in spelled), None)


def label_of(path: Path, row: Row, column: str) -> float:
    try:
        word = row.cells[column].strip().lower()
        return _WORDS[word] if word in _WORDS else row.score(column)
    except InputError as error:
        raise InputError(f"{quoted(path.name)}, row {row.number}: {error}") from None
