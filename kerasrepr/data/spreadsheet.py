"""Tables as people save them: CSV, Excel and JSON Lines. Cells stay text, less the spaces around them."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from kerasrepr.data.wording import some
from kerasrepr.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm")
RECORDS = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *WORKBOOKS, *RECORDS)

TEXT_LIMIT = 500_000_000
"""Bytes. A table of all of ImageNet takes a fifth of this."""

WORKBOOK_LIMIT = 100_000_000
"""Bytes, unpacked."""

_CELL_LIMIT = 20_000_000
_DELIMITERS = ",;\t|"
_TITLE_ROWS, _TITLE_CHARACTERS = 50, 1_000_000
_FENCE = re.compile(r"```\w*")  # comes along when a table is copied from a README
_INVISIBLE = "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}"

Row = tuple[int, list[str]]
"""A line number and its cells."""

Table = tuple[list[str], list[Row]]
"""A header, and rows of its length."""

HeaderTest = Callable[[list[str]], bool]
"""Tells the header from a title, by the `key` of each cell in a row."""


def key(name: str) -> str:
    """Return a column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


def composed(name: str) -> str:
    """Return a name in one form: accents and spaces that look alike can be stored in different ways."""
    return normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: Path) -> str:
    if path.stat().st_size > TEXT_LIMIT:
        raise InputError(f"{path} is over the limit of {TEXT_LIMIT // 10**6} MB for a table. Is it one?")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it from the spreadsheet as 'CSV UTF-8'.") from None


class Spreadsheet:
    """A file of cells, whose header, separator and sheet are yet to be found.

    Attributes:
        text: The file's text, if its cells are parted by a separator.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, ""
        self._sheets: dict[str, list[Row]] = {}
        if path.suffix.lower() in WORKBOOKS:
            self._sheets = _workbook(path)
        elif path.suffix.lower() in RECORDS:
            self._sheets = {"": _records(path)}
        else:
            self.text = read_text(path)

    def readings(self) -> Iterator[list[Row]]:
        """Yield the rows of each sheet, or those that each separator gives."""
        yield from self._sheets.values()
        for delimiter in _DELIMITERS if self.text else "":
            yield list(_rows(self.text, delimiter, self.path))

    def under_header(self, is_header: HeaderTest) -> Table | None:
        """Find the header, below any title, and return it with its rows."""
        headers = {name: row for name, rows in self._sheets.items() if (row := _header(rows, is_header))}
        if len(headers) > 1:
            raise InputError(
                f"{self.path} has a table on each of the sheets {some(headers)}. "
                "Put all rows on one sheet, or hide the others."
            )
        for name, header in headers.items():
            return self._below(header, self._sheets[name])
        for delimiter in _DELIMITERS:
            top = _rows(self.text[:_TITLE_CHARACTERS], delimiter, self.path, strict=False)
            if found := _header(top, is_header):
                return self._below(found, _rows(self.text, delimiter, self.path))
        return None

    def _below(self, header: Row, rows: Iterable[Row]) -> Table:
        start, names = header
        return names, [self.fitted(row, len(names)) for row in rows if row[0] > start and row[1] != names]

    def fitted(self, row: Row, width: int) -> Row:
        """Return a row with exactly `width` cells."""
        line, cells = row
        if any(cells[width:]):
            raise InputError(
                f"{self.path}, line {line} has {len(cells)} cells, not {width}. "
                "Put quotation marks around a cell that holds the separator."
            )
        return line, cells[:width] + [""] * (width - len(cells))


def _header(rows: Iterable[Row], is_header: HeaderTest) -> Row | None:
    return next((row for row in islice(rows, _TITLE_ROWS) if is_header(list(map(key, row[1])))), None)


def _trimmed(cell: str) -> str:
    return cell.strip().strip(_INVISIBLE).strip()


def _rows(text: str, delimiter: str, path: Path, *, strict: bool = True) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = list(map(_trimmed, row))
            # A quotation mark that is never closed makes one cell of all the rows below it.
            if strict and any(delimiter in cell.partition("\n")[2] for cell in row if "\n" in cell):
                _check_quotes(text, delimiter)
                strict = False
            if any(cells) and not _FENCE.fullmatch("".join(cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, from line {line}: a quotation mark is not closed, or the file is not a table."
        ) from None


def _check_quotes(text: str, delimiter: str) -> None:
    for _ in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True):
        pass


def as_text(value: Any) -> str:
    """Return a typed cell as a CSV file would hold it."""
    if isinstance(value, list):
        return "|".join(map(as_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else _trimmed(str(value))  # NaN differs from itself


def _records(path: Path) -> list[Row]:
    """Read one JSON object from each line. Their keys become a header, on line 0."""
    records = {}
    for line, text in enumerate(read_text(path).split("\n"), start=1):
        if not _trimmed(text) or _FENCE.fullmatch(_trimmed(text)):
            continue
        try:
            records[line] = {**json.loads(_trimmed(text))}
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                f'{path}, line {line} is not a JSON object such as {{"file_name": "1.jpg", "label": "cat"}}.'
            ) from None
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = [(line, [as_text(record.get(name)) for name in names]) for line, record in records.items()]
    return [(0, names), *(row for row in rows if any(row[1]))]


def _workbook(path: Path) -> dict[str, list[Row]]:
    """Read the visible sheets. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        with warnings.catch_warnings(action="ignore"):  # they are about styles and validation rules
            book = openpyxl.load_workbook(path, data_only=True) if size <= WORKBOOK_LIMIT else None
    except Exception as error:  # the archive, the XML and the cells each have errors of their own
        raise InputError(
            f"{path} is damaged, locked by a password, or not an Excel workbook. Save it as 'CSV UTF-8'."
        ) from error
    if book is None or any(sheet.max_row * sheet.max_column > _CELL_LIMIT for sheet in book.worksheets):
        raise InputError(
            f"{path} is over the limit of {WORKBOOK_LIMIT // 10**6} MB unpacked, or {_CELL_LIMIT:,} cells. "
            "Save it as 'CSV UTF-8'."
        )
    return {sheet.title: _sheet_rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _sheet_rows(sheet: Any) -> list[Row]:
    grid = [list(map(as_text, row)) for row in sheet.iter_rows(min_row=1, min_col=1, values_only=True)]
    # A cell merged downwards, such as one patient beside three images, belongs to each of its rows.
    for merged in sheet.merged_cells.ranges:
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return [(line, cells) for line, cells in enumerate(grid, start=1) if any(cells)]
