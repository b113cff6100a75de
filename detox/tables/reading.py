"""The one reader of users' files: TXT, CSV, TSV, JSON Lines and XLSX."""

import io
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from detox.errors import InputError, quoted
from detox.tables.header import (
    ROWS_TO_FIND_A_HEADER,
    TEXT_COLUMNS,
    Line,
    column_names,
    find_header,
    plain,
)
from detox.tables.lines import delimited_lines, workbook_lines

SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")

CHAT_COLUMN = "messages"

_COLUMNS_IN_A_MESSAGE = 30
# Around a file that was pasted from a chat. The first line break stays, and so the row numbers.
_CODE_FENCE = re.compile(r"\A```\w*(\n.*\n)```\s*\Z", re.DOTALL)
_SAVE_AGAIN = 'Save it again as UTF-8 ("CSV UTF-8" in Excel).'
_SPILLS = "it has more cells than the header. Put its text in quotation marks."


@dataclass(frozen=True)
class Limits:
    """How large a file may be."""

    megabytes: int = 200
    rows: int = 1_000_000
    cells: int = 50_000_000

    @property
    def size(self) -> int:
        return self.megabytes * 2**20

    def check_size(self, size: int) -> None:
        if size > self.size:
            raise InputError(f"the file is larger than {self.megabytes} MB. Split it.")

    def check_rows(self, rows: Sized | None, spare: int = 0) -> None:
        if rows is None or len(rows) > self.rows + spare:
            raise InputError(f"the file has more than {self.rows:,} rows. Split it.")


LIMITS = Limits()


class ColumnError(InputError):
    """The file is fine, but someone must say which of `columns` to read."""

    def __init__(self, message: str, columns: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


@dataclass(frozen=True, slots=True)
class Row:
    """One row. `text` is its cell in the text column, and `problem` why it cannot be used."""

    number: int  # as a spreadsheet or an editor counts
    cells: dict[str, str]  # An empty cell may be missing.
    text: str = ""
    problem: str | None = None

    def score(self, column: str) -> float:
        """A cell that holds a number from 0 to 1, with a decimal point or comma."""
        cell = self.cells.get(column, "").strip()
        try:
            if 0 <= (score := float(cell.replace(",", "."))) <= 1:
                return score
        except ValueError:
            pass
        shown = quoted(cell) if cell else "empty"
        raise InputError(f"its {quoted(column)} cell must be from 0 to 1, not {shown}.")


@dataclass(frozen=True)
class Table:
    """A user's file, with every cell as text."""

    name: str
    columns: list[str]
    rows: list[Row]
    text_column: str
    sheet: str | None = None

    def all_rows(self) -> list[Row]:
        """The rows, for a job that a bad row should stop."""
        for row in self.rows:
            if row.problem:
                raise InputError(f"{quoted(self.name)}, row {row.number}: {row.problem}")
        return self.rows

    def good_rows(self) -> list[Row]:
        """The good rows, for a job that can spare the others but should not hide it."""
        if bad := [row for row in self.rows if row.problem]:
            logging.getLogger("detox").warning(
                f"{quoted(self.name)}: {len(bad):,} of {len(self.rows):,} rows were left out. "
                f"Row {bad[0].number}: {bad[0].problem}"
            )
        return [row for row in self.rows if not row.problem]

    def column(self, wanted: str) -> str:
        """The file's own spelling of a column's name."""
        try:
            return _column(self.columns, wanted)
        except InputError as error:
            raise InputError(f"{quoted(self.name)}: {error}") from None

    def description(self) -> str:
        """What was read, so that a wrong guess at the header or the sheet shows."""
        rows = "1 row" if len(self.rows) == 1 else f"{len(self.rows):,} rows"
        sheet = f" of sheet {quoted(self.sheet)}" if self.sheet else ""
        read = f"{rows}{sheet}, from row {self.rows[0].number}, column {quoted(self.text_column)}"
        # In one column, or among tabs, a stray quotation mark looks like a quoted line break.
        joined = [
            row.number
            for row in self.rows
            if any("\n" in c and ("\t" in c or len(self.columns) == 1) for c in row.cells.values())
        ]
        if joined and self.name.lower().endswith((".csv", ".tsv", ".txt")):
            read += f". Quotation marks join several lines into one text in row {joined[0]}"
            read += f" and {len(joined) - 1:,} more" * (len(joined) > 1)
        return read


def read_table(path: Path, column: str | None = None, limits: Limits = LIMITS) -> Table:
    """Read every cell as text. `column` names the one with the texts, where that is not plain."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            content = b"" if size > limits.size else file.read(limits.size + 1)
    except FileNotFoundError:
        raise InputError(f"{quoted(path.name)}: there is no such file.") from None
    except OSError as error:
        raise InputError(f"{quoted(path.name)}: it cannot be read: {error.strerror}.") from None
    return parse_table(path.name, content, column, limits, size)


def parse_table(
    name: str, content: bytes, column: str | None = None, limits: Limits = LIMITS, size: int = 0
) -> Table:
    """As `read_table`, from memory. A file too large to fetch needs only its `size`."""
    try:
        limits.check_size(max(size, len(content)))
        columns, rows, sheet = _read(PurePath(name).suffix.lower(), content, column, limits)
        limits.check_rows(rows)
        if not rows:
            raise InputError("the file holds no texts.")
        if not columns:
            raise InputError(f"no row can be read. Row {rows[0].number}: {rows[0].problem}")
        if len(rows) * len(columns) > limits.cells:
            raise InputError(f"the file has more than {limits.cells:,} cells. Remove some columns.")
        chosen = _column(columns, column)
    except InputError as error:
        error.args = (f"{quoted(name)}: {error}",)
        raise
    return Table(name, columns, [_with_text(row, chosen) for row in rows], chosen, sheet)


def _read(
    suffix: str, content: bytes, column: str | None, limits: Limits
) -> tuple[list[str], list[Row], str | None]:
    if suffix not in (*SUFFIXES, ""):
        raise InputError(f"save it as one of {', '.join(SUFFIXES)}.")
    max_lines = limits.rows + ROWS_TO_FIND_A_HEADER
    if suffix == ".xlsx":
        lines, sheet = workbook_lines(content, column, max_lines, 10 * limits.size)
        limits.check_rows(lines, ROWS_TO_FIND_A_HEADER)
        return *_under_header(lines or [], column, None), sheet
    text = _CODE_FENCE.sub(r"\1", _decoded(content))
    if suffix in (".csv", ".tsv") or (suffix in (".txt", "") and _has_tabbed_header(text, column)):
        cut, separator = delimited_lines(text, column)
        limits.check_rows(lines := list(islice(cut, max_lines + 1)), ROWS_TO_FIND_A_HEADER)
        return *_under_header(lines, column, separator), None
    numbered = ((number, line) for number, line in enumerate(io.StringIO(text), 1) if line.strip())
    limits.check_rows(filled := list(islice(numbered, limits.rows + 1)))
    if suffix in (".jsonl", ".ndjson"):
        return *_json_rows(filled), None
    return ["text"], [Row(n, {"text": line.removesuffix("\n")}) for n, line in filled], None


def _decoded(content: bytes) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"the file is not UTF-8 text. {_SAVE_AGAIN}") from None
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise InputError(f"line {line} holds a zero byte, so this is not UTF-8 text. {_SAVE_AGAIN}")
    return text


def _has_tabbed_header(text: str, column: str | None) -> bool:
    """Excel gives a tab-separated table the suffix .txt."""
    names = [plain(name) for name in text.partition("\n")[0].split("\t")]
    return len(names) > 1 and bool(_accepted(column).intersection(names))


def _under_header(
    lines: list[Line], column: str | None, separator: str | None
) -> tuple[list[str], list[Row]]:
    if not lines:
        return [], []
    header, *body = lines[find_header(lines, column).place :]
    if separator:
        body = [_fitted(line, header.length, separator) for line in body]
    names = column_names(header, sorted({i for line in (header, *body) for i in line.cells}))
    return list(names.values()), [
        Row(line.number, {names[i]: cell for i, cell in line.cells.items()}, problem=line.problem)
        for line in body
    ]


def _fitted(line: Line, length: int, separator: str) -> Line:
    """Cells past the header come of a bare separator in a text. The last column keeps them."""
    cells = {i: cell for i, cell in line.cells.items() if i < length}
    if any(cell.strip() for i, cell in line.cells.items() if i >= length):
        spilt = (line.cells.get(i, "") for i in range(length - 1, line.length))
        cells[length - 1] = separator.join(spilt)
        return Line(line.number, cells, length, line.problem or _SPILLS)
    return line._replace(cells=cells)


def _json_rows(lines: list[tuple[int, str]]) -> tuple[list[str], list[Row]]:
    keys: dict[str, object] = {}
    rows = []
    for number, line in lines:
        try:
            value = json.loads(line)
            if (
                isinstance(value, list)
                and value
                and all(isinstance(m, dict) and "role" in m for m in value)
            ):
                value = {CHAT_COLUMN: value}
            if not isinstance(value, str | dict):
                rows.append(Row(number, {}, problem="it is neither a JSON object nor a string."))
                continue
            fields = dict(_flattened({"text": value} if isinstance(value, str) else value))
            cells = {key: cell for key, cell in fields.items() if cell is not None}
            "".join([*fields, *cells.values()]).encode()  # JSON can spell half a character.
        except (ValueError, RecursionError):
            rows.append(
                Row(number, {}, problem="it is not valid JSON. JSON Lines has one object a line.")
            )
        else:
            keys |= fields
            rows.append(Row(number, cells))
    # A null in place of an object is no column of its own.
    filled = {key for row in rows for key in row.cells}
    objects = {key.rpartition(".")[0] for key in keys} - filled
    return [key for key in keys if key not in objects], rows


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is None or isinstance(value, str):
            yield prefix + key, value
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False)


def _accepted(wanted: str | None) -> set[str]:
    return {plain(wanted), f"{plain(wanted)}.text"} if wanted else TEXT_COLUMNS


def _column(columns: list[str], wanted: str | None) -> str:
    if wanted in columns:
        return wanted
    accepted = _accepted(wanted)
    found = [name for name in columns if plain(re.sub(r" \(\d+\)$", "", name)) in accepted]
    if not found and not wanted:
        found = [name for name in columns if plain(name) == CHAT_COLUMN]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(map(quoted, columns[:_COLUMNS_IN_A_MESSAGE]))
    if (unlisted := len(columns) - _COLUMNS_IN_A_MESSAGE) > 0:
        listed += f" and {unlisted:,} more"
    if wanted:
        fault = f"{'several columns are' if found else 'no column is'} named {quoted(wanted)}."
        raise ColumnError(f"{fault} The columns are {listed}.", columns)
    raise ColumnError(
        f"which column holds the texts? The columns are {listed}. "
        "Name it with --column (Column, on the page), or give it alone the header 'prompt'.",
        columns,
    )


def _with_text(row: Row, column: str) -> Row:
    text = row.cells.get(column, "")
    empty = None if text.strip() else f"its {quoted(column)} cell is empty."
    return Row(row.number, row.cells, text, row.problem or empty)
