"""The one reader of users' files: TXT, CSV, TSV, JSON Lines and XLSX."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from detox.errors import InputError, quoted

SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
MAX_BYTES = 200 * 2**20
MAX_ROWS = 1_000_000

_TEXT_COLUMNS = {"prompt", "prompts", "text", "texts", "prompt.text", "comment_text"}
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_ROWS_TO_FIND_A_HEADER = 20

_Cells = list[tuple[int, list[str]]]  # Rows that hold something, with their numbers in the file.

csv.field_size_limit(MAX_BYTES)


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    cells: dict[str, str]
    text: str = ""
    problem: str | None = None


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: list[Row]

    def whole(self) -> list[Row]:
        """The rows, for a job that a bad row should stop."""
        for row in self.rows:
            if row.problem:
                raise InputError(f"{quoted(self.name)}, row {row.number}: {row.problem}")
        return self.rows


def read_table(
    path: Path, column: str | None = None, max_rows: int = MAX_ROWS, max_bytes: int = MAX_BYTES
) -> Table:
    """Read every cell as text. `column` names the one with the texts, where that is not plain."""
    try:
        if not path.exists() or path.is_dir():
            raise InputError("there is no such file.")
        if path.stat().st_size > max_bytes:
            raise InputError(f"the file is larger than {max_bytes // 2**20} MB.")
        rows = list(islice(_rows(path, column, max_rows, max_bytes), max_rows + 1))
        if len(rows) > max_rows:
            raise InputError(f"the file has more than {max_rows} rows.")
        if not rows:
            raise InputError("the file holds no texts.")
        columns = list(dict.fromkeys(name for row in rows for name in row.cells))
        if not columns:
            raise InputError(f"no row can be read. Row {rows[0].number}: {rows[0].problem}")
        chosen = _text_column(columns, column)
    except InputError as error:
        raise InputError(f"{quoted(path.name)}: {error}") from None
    return Table(path.name, columns, [_with_text(row, chosen) for row in rows])


def _with_text(row: Row, column: str) -> Row:
    text = row.cells.get(column, "")
    empty = None if text.strip() else f"its {quoted(column)} cell is empty."
    return Row(row.number, row.cells, text, row.problem or empty)


def _rows(path: Path, column: str | None, max_rows: int, max_bytes: int) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if suffix not in (*SUFFIXES, ""):
        raise InputError(f"save it as one of {', '.join(SUFFIXES)}.")
    names = {_plain(column)} if column else _TEXT_COLUMNS
    enough = max_rows + _ROWS_TO_FIND_A_HEADER + 1
    if suffix == ".xlsx":
        return _under_header(_sheet(path, enough, max_bytes), names)
    content = _decoded(path)
    if suffix in (".csv", ".tsv"):
        return _under_header(_split(content, _separator(content, names), enough), names)
    lines = (
        (number, line.removesuffix("\n"))
        for number, line in enumerate(io.StringIO(content), 1)
        if line.strip()
    )
    if suffix in (".jsonl", ".ndjson"):
        return (_json_row(number, line) for number, line in lines)
    return (Row(number, {"text": line}) for number, line in lines)


def _decoded(path: Path) -> str:
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise InputError(
            'the file is not UTF-8 text. Save it again as UTF-8 ("CSV UTF-8" in Excel).'
        )
    return content


def _json_row(number: int, line: str) -> Row:
    try:
        value = json.loads(line)
        if not isinstance(value, str | dict):
            return Row(number, {}, problem="it is neither a JSON object nor a string.")
        cells = dict(_flattened({"text": value} if isinstance(value, str) else value))
        "".join([*cells, *cells.values()]).encode()
    except (ValueError, RecursionError):
        return Row(number, {}, problem="it is not valid JSON.")
    return Row(number, cells)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text


def _sheet(path: Path, limit: int, max_bytes: int) -> _Cells:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 10 * max_bytes:
                raise InputError(f"the workbook unpacks to more than {10 * max_bytes // 2**20} MB.")
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs save a wrong size, which would hide rows.
                if cells := _filled(sheet.iter_rows(values_only=True), limit):
                    return cells
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError):
        raise InputError("the workbook is damaged, or is not an XLSX file.") from None
    return []


def _split(content: str, separator: str, limit: int, strict: bool = True) -> _Cells:
    # Excel reads a first line such as `sep=;` as a hint, not as a row.
    file = io.StringIO(re.sub(r"\Asep=.(?=\n)", "", content))
    reader = csv.reader(file, delimiter=separator, skipinitialspace=False, strict=False)
    cells = _filled(reader, limit)
    if strict and cells and _ends_inside_quotes(content, separator):
        raise InputError(f"row {cells[-1][0]} opens a quotation mark that is never closed.")
    return cells


def _ends_inside_quotes(content: str, separator: str) -> bool:
    """An open quote swallows every later row, and so would swallow one more."""
    last: list[str] = []
    for last in csv.reader(io.StringIO(content + "\n\0"), delimiter=separator):  # noqa: B007
        pass
    return last != ["\0"]


def _filled(rows: Iterable[Sequence[object]], limit: int) -> _Cells:
    texts = (["" if cell is None else str(cell) for cell in row] for row in rows)
    return list(islice(((n, row) for n, row in enumerate(texts, 1) if "".join(row).strip()), limit))


def _separator(content: str, names: set[str]) -> str:
    """The separator under which the header is widest. A single column may hold any of them."""

    def header_width(separator: str) -> tuple[bool, int]:
        top = _split(content, separator, _ROWS_TO_FIND_A_HEADER, strict=False)
        header = top[_header_index(top, names)][1] if top else []
        return _names_a_column(header, names), len(header)

    return max(_NO_SEPARATOR + _SEPARATORS, key=header_width)


def _header_index(cells: _Cells, names: set[str]) -> int:
    """The first row that names a text column and is no title: narrower than most rows below."""
    top = [row for _, row in cells[:_ROWS_TO_FIND_A_HEADER]]
    widths = [sum(bool(cell.strip()) for cell in row) for row in top]
    named = [index for index, row in enumerate(top) if _names_a_column(row, names)]
    for index in named:
        is_title = widths[index] == 1 and any(widths[later] > 1 for later in named if later > index)
        if not is_title:
            return index
    return widths.index(max(widths))


def _names_a_column(row: list[str], names: set[str]) -> bool:
    return any(_plain(cell) in names for cell in row)


def _under_header(cells: _Cells, names: set[str]) -> Iterator[Row]:
    if not cells:
        return
    start = _header_index(cells, names)
    header = _distinct(cells[start][1])
    body = cells[start + 1 :]
    unused = {
        name
        for index, name in enumerate(header)
        if not cells[start][1][index].strip() and not any(row[index:][:1] > [""] for _, row in body)
    }
    for number, row in body:
        spills = "".join(row[len(header) :]).strip()
        problem = "it has more cells than the header; put its text in quotes." if spills else None
        named = zip(header, row + [""] * len(header), strict=False)
        yield Row(number, {k: v for k, v in named if k not in unused}, problem=problem)


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip() or f"column {position}"
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)


def _plain(name: str) -> str:
    return name.strip().lower()


def _text_column(columns: list[str], wanted: str | None) -> str:
    if wanted in columns:
        return wanted
    names = {_plain(wanted)} if wanted else _TEXT_COLUMNS
    found = [name for name in columns if _plain(re.sub(r" \(\d+\)$", "", name)) in names]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(map(quoted, columns[:30]))
    if wanted:
        raise InputError(f"there is no single column {quoted(wanted)}. The columns are {listed}.")
    raise InputError(
        f"which column holds the texts? The columns are {listed}. "
        "Name it with --column (Column, on the page), or give it alone the header 'prompt'."
    )
