"""Cutting delimited text and workbooks into rows of cells."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain, count, islice
from typing import Any

from detox.errors import InputError
from detox.tables.header import ROWS_TO_FIND_A_HEADER, Header, Line, find_header, line_of
from detox.tables.writing import WorkbookCell

_ONE_COLUMN = "\x1f"  # A separator that no file holds, so that its texts may hold any other.
_SEPARATORS = _ONE_COLUMN + ",;\t|"
_MOST_REREADINGS = 10
_UNPAIRED = "its quotation marks do not pair up. Inside a quoted cell, write each one twice."
_EXCEL_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")

csv.field_size_limit(2**31 - 1)


def delimited_lines(text: str, column: str | None) -> tuple[Iterator[Line], str]:
    """The rows, cut at the separator that gives the likeliest header, and that separator."""
    # Excel reads a first line such as `sep=;` as a hint, not as a row.
    physical = io.StringIO(re.sub(r"\Asep=.\n", "", text)).readlines()

    def top(separator: str) -> list[Line]:
        return list(islice(_cut(physical, separator, False), ROWS_TO_FIND_A_HEADER))

    def likelihood(separator: str) -> tuple[int, int]:
        lines = top(separator)
        header = find_header(lines, column)
        # With no name to go by, a comma in some later text does not make a table of a list.
        return header.certainty, header.width if header.certainty or _is_even(lines, header) else 0

    separator = max(_SEPARATORS, key=likelihood)
    if not (lines := top(separator)):
        return iter([]), separator
    _, *later_names = lines[find_header(lines, column).place].cells.values()
    spaced = bool(later_names) and all(name.startswith(" ") for name in later_names)
    return _cut(physical, separator, spaced), separator


def _is_even(top: list[Line], header: Header) -> bool:
    lengths = [line.length for line in top[header.place :]]
    return bool(lengths) and lengths.count(lengths[0]) * 2 > len(lengths)


def _cut(physical: list[str], separator: str, spaced: bool) -> Iterator[Line]:
    """A stray quotation mark spoils only its own row: reading starts again on the next line."""
    numbers, start, reread, widest = count(1), 0, 0, 0
    while start < len(physical):
        rest = map(physical.__getitem__, range(start, len(physical)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=spaced, strict=True)
        used = 0
        try:
            for cells in reader:
                taken, used = physical[start + used : start + reader.line_num], reader.line_num
                for row in _unquoted_rows(taken, separator, widest) or [cells]:
                    number, widest = next(numbers), max(widest, len(row))
                    if "".join(row).strip():
                        yield line_of(number, row)
            return
        except csv.Error:
            # Lists and tab-separated files are often written with no quoting at all.
            problem = None if separator in (_ONE_COLUMN, "\t") else _UNPAIRED
            cells = physical[start + used].removesuffix("\n").split(separator)
            yield line_of(number := next(numbers), cells, problem)
        start, reread = start + used + 1, reread + reader.line_num - used - 1
        if reread > _MOST_REREADINGS * max(len(physical), 1000):
            raise InputError(f"in row {number} and many before it, quotation marks do not pair up.")


def _unquoted_rows(taken: list[str], separator: str, width: int) -> list[list[str]]:
    """In a file with no quoting, `"Hello` and a later `27"` look like the ends of one cell.

    They are not, if each line between them has a whole row's tabs.
    """
    rows = [line.removesuffix("\n").split(separator) for line in taken]
    whole = all(len(row) == width > 1 for row in rows if "".join(row).strip())
    return rows if separator == "\t" and len(rows) > 1 and whole else []


def workbook_lines(
    content: bytes, column: str | None, max_lines: int, max_unpacked: int
) -> tuple[list[Line] | None, str]:
    """The rows and name of the first visible sheet with a text column. None: too many rows."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > max_unpacked:
                raise InputError(f"the workbook unpacks to more than {max_unpacked // 2**20} MB.")
            if _fewest_rows(archive) > max_lines:
                return None, ""
        # openpyxl warns of styles and extensions, which hold no cells.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = []
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                rest = _sheet_lines(sheet)
                if top := list(islice(rest, ROWS_TO_FIND_A_HEADER)):
                    sheets.append((find_header(top, column).certainty, chain(top, rest), sheet))
            if not sheets:
                return [], ""
            _, lines, sheet = max(sheets, key=lambda found: found[0])
            return list(islice(lines, max_lines + 1)), sheet.title
    except InputError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(SyntaxError, LookupError, TypeError, ValueError),
    ):
        raise InputError("the workbook is damaged, has a password or is not XLSX.") from None


def _fewest_rows(archive: zipfile.ZipFile) -> int:
    """Filled rows of the shortest sheet, counted in its XML: openpyxl would take seconds."""
    sheets = (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/\w+\.xml", name))
    counts = (
        sum(b"</v>" in row or b"</is>" in row for row in archive.read(name).split(b"</row>"))
        for name in sheets
    )
    return min(filter(None, counts), default=0)


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs save a wrong size, which would hide rows.
    for number, values in enumerate(sheet.iter_rows(), 1):
        cells: dict[int, str] = {
            i: _cell(cell) for i, cell in enumerate(values) if cell.value not in (None, "")
        }
        if "".join(cells.values()).strip():
            yield Line(number, cells, len(values))


def _cell(read: Any) -> WorkbookCell:
    value = shown = read.value
    if isinstance(value, datetime) and value.time() == time():
        shown = value.date()
    elif type(value) is int and re.fullmatch("0+", read.number_format):  # A postcode, say.
        shown = str(value).zfill(len(read.number_format))
    text = _EXCEL_CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), str(shown))
    cell = WorkbookCell(text.replace("\r\n", "\n"))
    cell.value, cell.number_format = value, read.number_format
    return cell
