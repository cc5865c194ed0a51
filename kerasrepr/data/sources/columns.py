"""Which column of a label table plays which role."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kerasrepr.data.spreadsheet import Spreadsheet, Table, composed, key
from kerasrepr.data.wording import some
from kerasrepr.errors import InputError, unknown

SPELLINGS = {
    "path": (
        ("path",),
        ("filepath", "imagepath", "file", "filename", "image", "imagename", "imageid", "isicid"),
        ("imagefile", "imagefilename", "imageindex", "img", "imgid", "imgname", "imgpath", "fname"),
        ("id", "idcode"),
    ),
    "label": (
        ("label",),
        ("class", "classname", "category", "diagnosis", "dx", "target"),
        ("classlabel", "classid", "labels", "labelname", "findings", "findinglabels"),
    ),
    "group": (("group",),),
    "mask": (("mask",), ("maskpath",), ("maskfile", "maskfilename", "maskname")),
    "split": (("split",),),
}
"""Each role's usual names, the surest first. Two columns with equally sure names are ambiguous."""

SURE_IDS = ("group", "patientid", "patient", "subjectid", "subject", "lesionid")
OTHER_IDS = ("participantid", "personid", "caseid", "studyid", "examid", "slideid", "videoid")
"""The columns that join rows into groups. The others count only if they tell rows apart."""

_BIT = re.compile(r"([01])([.,]0*)?(e[+-]?0+)?", re.IGNORECASE)
_TRUTH = {"true": "1", "false": "0"}


def check_roles(asked: Mapping[str, str]) -> None:
    for role in asked:
        if role not in SPELLINGS:
            raise unknown("column role", role, SPELLINGS)


def find_table(sheet: Spreadsheet, asked: Mapping[str, str]) -> Table | None:
    """Return the table under a header with a path and a label column or, failing that, with either."""
    check_roles(asked)

    def has(role: str, keys: list[str]) -> bool:
        usual = [name for names in SPELLINGS[role] for name in names]
        return not set(keys).isdisjoint([key(asked[role])] if role in asked else usual)

    full = sheet.under_header(lambda keys: has("path", keys) and has("label", keys))
    return full or sheet.under_header(lambda keys: has("path", keys) or has("label", keys))


class Columns:
    """A table's cells, by what they are for.

    Attributes:
        lines: Each row's line.
        roles: The cells for each of "path", "label", "mask" and "split" that the table has.
        ids: The cells of each ID column.
        others: The cells of the columns that have no role, by name.
        remarks: Sentences on the columns that were taken by another name than their role's.
    """

    def __init__(self, table: Table, path: Path, asked: Mapping[str, str], labelled: bool = True) -> None:
        self._header, rows = table
        self._path, self._asked = path, asked
        if not rows:
            raise InputError(f"{path} has a header and no rows.")
        self.lines = [line for line, _ in rows]
        self._cells = [list(column) for column in zip(*(row for _, row in rows), strict=True)]
        self.remarks: list[str] = []
        # A column named for one role is not guessed for another: `subject` may be the class, and so no group.
        self._free = ["" if key(name) in map(key, asked.values()) else key(name) for name in self._header]
        chosen = {role: self._choose(role) for role in ("path", "label") if labelled or role == "path"}
        for column, name in enumerate(self._free):
            # Zeros and ones under `mask` are no files. Without labels, they mark a class under any name.
            cells = self._cells[column]
            if (chosen.get("label", 0) is None or (name == "mask" and "0" in cells)) and _are_bits(cells):
                self._free[column] = ""
        chosen |= {role: self._choose(role) for role in ("mask", "split")}
        ids = [self._choose("group")] if "group" in asked else self._id_columns()
        self.roles = {role: self._cells[column] for role, column in chosen.items() if column is not None}
        self.ids = {self._header[column]: self._cells[column] for column in ids if column is not None}
        self.others = {
            name: self._cells[column]
            for column, name in enumerate(self._header)
            if name and column not in (*chosen.values(), *ids[:1])
        }

    def require(self, role: str) -> list[str]:
        """Return a role's cells, which must all be filled."""
        if role not in self.roles:
            raise InputError(
                f"{self._path} has no {role} column among {some(self._header, 12)}. Pass --{role}-column."
            )
        if "" in (cells := self.roles[role]):
            raise InputError(
                f"{self._path}, line {self.lines[cells.index('')]} has no {role}. "
                "Fill it in or remove the row."
            )
        return cells

    def labels(self, positive: Sequence[str] = ()) -> list[str]:
        """Return each row's label, from its column or else from a column of 0 and 1 for each class."""
        if "label" not in self.roles:
            marks = {composed(name): cells for name, cells in self.others.items() if name not in self.ids}
            if labels := self._findings(marks, positive) or self._one_hot(marks):
                self.roles["label"] = labels
                self.others = {name: cells for name, cells in self.others.items() if not _are_bits(cells)}
        return list(map(composed, self.require("label")))

    def _choose(self, role: str) -> int | None:
        """Return the column that plays a role, if any does."""
        asked, keys = self._asked.get(role), list(map(key, self._header))
        if asked and key(asked) not in keys:
            raise InputError(f"In {self._path}: {unknown('column', asked, self._header)}")
        for names in [(key(asked),)] if asked else SPELLINGS[role]:
            matches = [column for column, name in enumerate(keys if asked else self._free) if name in names]
            if len(matches) > 1:
                raise InputError(
                    f"In {self._path}, the {role} could be any of "
                    f"{some(self._header[column] for column in matches)}. "
                    f"Give each column its own name, and pass --{role}-column."
                )
            if matches and not asked and names != (role,):
                self.remarks.append(f"Taking the column {self._header[matches[0]]!r} as the {role}.")
            if matches:
                return matches[0]
        return None

    def _id_columns(self) -> list[int | None]:
        return [
            column
            for name in (*SURE_IDS, *OTHER_IDS)
            for column, free in enumerate(self._free)
            if free == name and any(self._cells[column])
        ]

    def _findings(self, marks: Mapping[str, list[str]], positive: Sequence[str]) -> list[str] | None:
        """Return a list of findings for each row, if they have columns and a row need not have just one."""
        asked = [part.strip() for name in positive for part in ([name] if name in marks else name.split(","))]
        if not asked or not all(name in marks for name in asked):
            return None
        bits = {name: list(map(_bit, cells)) for name, cells in marks.items()}
        if all(
            sum(bit == "1" for bit in row) == 1 and None not in row
            for row in zip(*bits.values(), strict=True)
        ):
            return None
        for name in asked:
            for line, cell, bit in zip(self.lines, marks[name], bits[name], strict=True):
                if bit is None:
                    raise InputError(
                        f"{self._path}, line {line} has {cell!r} under {name!r}. "
                        "Write 0 or 1, or remove the row."
                    )
        rows = ([name for name in asked if bits[name][row] == "1"] for row in range(len(self.lines)))
        return ["|".join(found) or f"not {' + '.join(sorted(asked))}" for found in rows]

    def _one_hot(self, marks: Mapping[str, list[str]]) -> list[str] | None:
        """Return the labels, if each class has a column and each row one 1, as in ISIC's ground truth."""
        bits = {name: list(map(_bit, cells)) for name, cells in marks.items() if any(cells)}
        if sum(any(column) for column in bits.values()) < 2:
            return None
        labels = []
        for row, line in enumerate(self.lines):
            marked = [name for name, column in bits.items() if column[row] == "1"]
            odd = [f"{marks[name][row]!r} under {name!r}" for name in bits if bits[name][row] is None]
            if odd or len(marked) != 1:
                fault = odd[0] if odd else f"{len(marked)} ones"
                raise InputError(
                    f"{self._path} has no label column, and line {line} has {fault}. Pass --label-column, "
                    "or --positive with the column of one finding, or keep only a column for each class, "
                    "with one 1 in each row."
                )
            labels += marked
        return labels


def _bit(cell: str) -> str | None:
    return found[1] if (found := _BIT.fullmatch(cell)) else _TRUTH.get(cell.lower())


def _are_bits(cells: list[str]) -> bool:
    """Whether a column is one of 0 and 1, but for a few slips that are then named."""
    return sum(_bit(cell) is not None for cell in cells) > 0.75 * len(cells)
