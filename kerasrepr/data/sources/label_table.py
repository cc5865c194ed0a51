"""Label tables: `path,label[,group,mask,split]`, and headerless lists of `path index`."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

import numpy as np

from kerasrepr.data import dicom, groups
from kerasrepr.data.imageset import ImageSet, split_named, texts
from kerasrepr.data.sources import folders, ilsvrc
from kerasrepr.data.sources.columns import SURE_IDS, Columns, find_table
from kerasrepr.data.sources.locate import Locator
from kerasrepr.data.sources.names import split_in
from kerasrepr.data.spreadsheet import Row, Spreadsheet, Table, key
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError

logger = logging.getLogger(__name__)

_LISTED = re.compile(r"\s*(.+\.[A-Za-z]\w+)[\s,;]+(\d+)\s*")


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. The first three are as `load_images` takes them.

    Attributes:
        labelled: If not, any labels are ignored and all images are of one class.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    image_folder: Path | None = None
    positive: Sequence[str] = ()
    labelled: bool = True


def load(name: str, tables: Mapping[Path, str], options: TableOptions) -> ImageSet:
    """Read one table, or several as one set. Each comes with the split of its rows, or ""."""
    parts = [_read(path, split, options) for path, split in tables.items()]
    return _as_images(name, parts, options, tuple(map(str, tables)))


def load_cells(table: Table, name: Path, options: TableOptions, locate: bool) -> ImageSet:
    """Read a table that is no file. Unless `locate`, its paths are keys, which are taken as they are."""
    return _as_images(str(name), [_settled(table, name, "", options, locate)], options, (str(name),))


def _as_images(name: str, parts: list[Columns], options: TableOptions, tables: tuple[str, ...]) -> ImageSet:
    roles = _stacked([part.roles for part in parts], parts)
    paths = roles["path"]
    if repeats := len(paths) - len(set(paths)):
        logger.warning("%s names a file a second time in %s.", name, count(repeats, "row"))
    for remark in dict.fromkeys(remark for part in parts for remark in part.remarks):
        logger.info(remark)
    grouped = _groups(parts, roles, named="group" in options.columns)
    if grouped is not None and (blank := int((grouped == "").sum())):
        logger.warning("%s has no group in %s. Each counts as a group of its own.", name, count(blank, "row"))
    others = _stacked([part.others for part in parts], parts)
    return ImageSet.from_names(
        name,
        paths,
        roles["label"],
        splits=texts(roles["split"]) if "split" in roles else None,
        groups=grouped,
        masks=texts(roles["mask"]) if any(roles["mask"]) else None,
        columns={column: texts(cells) for column, cells in others.items()},
        tables=tables,
    )


def _groups(parts: list[Columns], roles: Mapping[str, list[str]], named: bool) -> np.ndarray | None:
    """Return the groups that the ID columns give, or the one that the user has `named`."""
    ids = _stacked([{key(header): cells for header, cells in part.ids.items()} for part in parts], parts)
    if named:
        return groups.from_ids(ids)
    # One study for all the rows says nothing, and nor does a `person_id` that is the label.
    ids = {
        kind: cells
        for kind, cells in ids.items()
        if kind in SURE_IDS or (len(set(cells)) > 1 and cells != roles["label"])
    }
    headers = {key(header): header for part in parts for header in part.ids}
    if guessed := [headers[kind] for kind in ids if kind != "group"]:
        logger.info("Keeping rows together that share their %s.", some(guessed))
    if ids and all(map(groups.is_part, ids)) and (patients := dicom.patients_of(roles["path"])) is not None:
        ids["patient"] = patients.tolist()
    return groups.from_ids(ids)


def _stacked(columns: list[dict[str, list[str]]], parts: list[Columns]) -> dict[str, list[str]]:
    """Join the tables' columns by name. One that a table lacks is blank in its rows."""
    stacked: dict[str, list[str]] = {name: [] for own in columns for name in own}
    for own, part in zip(columns, parts, strict=True):
        for name, cells in stacked.items():
            cells += own.get(name) or [""] * len(part.lines)
    return stacked


def _read(path: Path, split: str, options: TableOptions) -> Columns:
    sheet = Spreadsheet(path)
    if table := find_table(sheet, options.columns):
        return _settled(table, path, split, options)
    found = _settled((["path", "label"], _listed(sheet)), path, split, options)
    found.roles["label"] = ilsvrc.named(found.roles["path"], found.roles["label"], path)
    return found


def _settled(table: Table, path: Path, split: str, options: TableOptions, locate: bool = True) -> Columns:
    """Return a table's columns, with files for its paths and masks, and one spelling for its splits."""
    found = Columns(table, path, options.columns, options.labelled)
    roles, rows = found.roles, len(found.lines)
    cells = found.require("path")
    labels = found.labels(options.positive) if options.labelled else ["0"] * rows
    if "split" in roles:
        roles["split"] = list(map(_split, found.require("split"), found.lines, [path] * rows))
    elif split:
        roles["split"] = [split] * rows
    splits = roles.get("split") or [split_in(path.stem)] * rows
    locator = Locator(path, found.lines, splits, options.image_folder)
    # Beside a column of file names, an ID may only count the rows.
    if locate:
        roles["path"] = locator.images(cells, numbers=not _name_files(found.others.values()))
    if any(roles.get("mask", ())):
        roles["mask"] = locator.masks(roles["mask"], roles["path"])
    else:
        roles["mask"] = locator.masks_beside(roles["path"])
    roles["label"] = labels
    return found


def _name_files(columns: Iterable[list[str]]) -> bool:
    return any(cells[0].lower().endswith(folders.SUFFIXES) for cells in columns)


def _listed(sheet: Spreadsheet) -> list[Row]:
    """Read a list of `path index`, as Caffe's."""
    rows = []
    for number, line in enumerate(sheet.text.splitlines(), start=1):
        if found := _LISTED.fullmatch(line):
            rows.append((number, [found[1], found[2]]))
        elif rows and line.strip():
            raise InputError(
                f"{sheet.path}, line {number} is not a path and a class index, as the lines above are."
            )
        elif line.strip():
            break
    if not rows:
        raise InputError(
            f"{sheet.path} has no header with path and label. "
            "Add one, or pass --path-column and --label-column."
        )
    return rows


def _split(cell: str, line: int, path: Path) -> str:
    if not (split := split_named(key(normalize("NFKC", cell)))):
        raise InputError(f"{path}, line {line}: the split is {cell!r}. Write train, val or test.")
    return split
