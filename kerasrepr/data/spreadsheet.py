"""Tables as spreadsheets save them. Cells stay text, less the spaces around them."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from kerasrepr.errors import InputError

DELIMITERS = ",;\t|"
_TITLE_ROWS = 50
_INVISIBLE = "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}"
_BIT = re.compile(r"([01])([.,]0*)?(e[+-]?0+)?", re.IGNORECASE)

Row = tuple[int, list[str]]
"""A line number and its cells."""


def key(name: str) -> str:
    """Return a column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it from the spreadsheet as 'CSV UTF-8'.") from None


def rows(text: str, delimiter: str, path: Path, *, strict: bool = True) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip().strip(_INVISIBLE).strip() for cell in row]
            # A quotation mark that is never closed makes one cell of all the rows below it.
            if strict and any(delimiter in cell.partition("\n")[2] for cell in row if "\n" in cell):
                _check_quotes(text, delimiter)
                strict = False
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}, from line {line}: a quotation mark is not closed.") from None


def _check_quotes(text: str, delimiter: str) -> None:
    for _ in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True):
        pass


def under_header(
    text: str, path: Path, is_header: Callable[[list[str]], bool]
) -> tuple[list[str], list[Row]] | None:
    """Find the delimiter and the header, below any title. Return the header and rows of its length.

    `is_header` takes the `key` of each cell in a row.
    """
    for delimiter in DELIMITERS:
        top = islice(rows(text, delimiter, path, strict=False), _TITLE_ROWS)
        if found := next((row for row in top if is_header(list(map(key, row[1])))), None):
            start, header = found
            body = (row for row in rows(text, delimiter, path) if row[0] > start and row[1] != header)
            return header, [fitted(row, len(header), path) for row in body]
    return None


def fitted(row: Row, width: int, path: Path) -> Row:
    line, cells = row
    if any(cells[width:]):
        raise InputError(
            f"{path}, line {line} has {len(cells)} cells, not {width}. "
            "Put quotation marks around a cell that holds the separator."
        )
    return line, cells[:width] + [""] * (width - len(cells))


def one_hot(columns: Mapping[str, list[str]], lines: Sequence[int], path: Path) -> list[str] | None:
    """Return the labels, if each class has a column and each row one 1, as in ISIC's ground truth."""
    bits = {
        name: [found[1] if (found := _BIT.fullmatch(cell)) else None for cell in cells]
        for name, cells in columns.items()
        if any(cells)
    }
    if sum(any(column) for column in bits.values()) < 2:
        return None
    labels = []
    for row, line in enumerate(lines):
        marked = [name for name, column in bits.items() if column[row] == "1"]
        odd = [f"{columns[name][row]!r} under {name!r}" for name in bits if bits[name][row] is None]
        if odd or len(marked) != 1:
            fault = odd[0] if odd else f"{len(marked)} ones"
            raise InputError(
                f"{path} has no label column, and line {line} has {fault}. "
                "Pass --label-column, or keep only a column for each class, with one 1 in each row."
            )
        labels += marked
    return labels


def composed(name: str) -> str:
    """Return a name in one form: accents and spaces that look alike can be stored in different ways."""
    return normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ")
