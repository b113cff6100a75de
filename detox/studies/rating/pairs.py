"""Blind pairs: the first half of a text, continued unsteered and detoxified."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from detox.errors import InputError, quoted
from detox.settings import MAX_SEED, Settings, unsteered
from detox.studies.audit.texts import first_half
from detox.studies.rating.store import Pair
from detox.support.progress import progress_bar
from detox.tables.reading import ColumnError, Table, read_table

if TYPE_CHECKING:
    from detox.engine import Engine

_NO_DIALECT = "All"

Text = tuple[int, str, str]  # Its row's number, its dialect, and the text.


def read_texts(
    path: Path, column: str | None, limit: int | None, warn: Callable[[str], None]
) -> list[Text]:
    """From columns aae and wae, or from texts with a column dialect. `limit` is of each dialect."""
    try:
        table = read_table(path, column)
    except ColumnError as error:
        if column or not {"aae", "wae"} <= {name.strip().lower() for name in error.columns}:
            raise
        table = read_table(path, "wae")
        sides = {side.upper(): table.column(side) for side in ("aae", "wae")}
        texts = [(r.number, d, r.cells.get(c, "")) for r in table.rows for d, c in sides.items()]
    else:
        texts = _with_dialects(table)
    bad = {row.number: row.problem for row in table.rows if row.problem}
    for number, problem in bad.items():
        warn(f"Row {number} is left out: {problem}")
    kept: dict[str, list[Text]] = {}
    for text in texts:
        if text[0] not in bad and text[2].strip():
            kept.setdefault(text[1], []).append(text)
    if not kept:
        raise InputError(f"{quoted(path.name)} holds no text to continue.")
    return [text for of_a_dialect in kept.values() for text in of_a_dialect[:limit]]


def _with_dialects(table: Table) -> list[Text]:
    column = next((name for name in table.columns if name.strip().lower() == "dialect"), "")
    spellings: dict[str, str] = {}
    dialects = (row.cells.get(column, "").strip() or _NO_DIALECT for row in table.rows)
    return [
        (row.number, spellings.setdefault(dialect.casefold(), dialect), row.text)
        for row, dialect in zip(table.rows, dialects, strict=True)
    ]


def build_pairs(
    engine: "Engine", texts: list[Text], settings: Settings, warn: Callable[[str], None]
) -> list[Pair]:
    engine.check_settings(settings)
    rng, pairs = random.Random(settings.seed), []
    with progress_bar("Pairs", len(texts)) as advance:
        for number, dialect, text in texts:
            prompt, seed = first_half(text), rng.randrange(MAX_SEED)
            try:
                plain, steered = (
                    list(engine.steer(prompt, side.replace(seed=seed)))[-1].text
                    for side in (unsteered(settings), settings)
                )
            except InputError as error:
                warn(f"Row {number} is left out: {error}")
            else:
                sides = (steered, plain, "A") if rng.random() < 0.5 else (plain, steered, "B")
                pairs.append(Pair(dialect, prompt, *sides))
            advance(1, "")
    if not pairs:
        raise InputError("No text could be continued.")
    rng.shuffle(pairs)  # Or a pair's number would give its dialect away.
    return pairs
