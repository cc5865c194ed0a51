"""Label tables: `path,label[,group,mask,split]`, and headerless lists of `path index`."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from kerasrepr.data import spreadsheet
from kerasrepr.data.imageset import ImageSet, split_named, texts
from kerasrepr.data.sources import ilsvrc
from kerasrepr.data.sources.locate import locate
from kerasrepr.data.spreadsheet import Row, key
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError, unknown

logger = logging.getLogger(__name__)

SPELLINGS = {
    "path": ("filepath", "imagepath", "file", "filename", "image", "imagename", "imageid", "isicid", "id"),
    "label": ("class", "classname", "category", "diagnosis", "dx", "target"),
    "group": ("patientid", "patient", "subjectid", "subject", "lesionid"),
    "mask": ("maskpath",),
    "split": (),
}
"""Each role's other usual names. For a group the first found is taken, as it is the widest."""

_LISTED = re.compile(r"\s*(.+\.[A-Za-z]\w+)[\s,;]+(\d+)\s*")


def load(
    path: Path, columns: Mapping[str, str], image_folder: Path | None, labelled: bool = True
) -> ImageSet:
    """Read a table. Unless it is `labelled`, any labels are ignored and all images are of one class."""
    for role in columns:
        if role not in SPELLINGS:
            raise unknown("column role", role, SPELLINGS)
    text = spreadsheet.read_text(path)

    def has(role: str, keys: list[str]) -> bool:
        return not set(keys).isdisjoint([key(columns[role])] if role in columns else [role, *SPELLINGS[role]])

    # Failing a full header, take one with either column, to read ISIC's layout or to name what is missing.
    table = spreadsheet.under_header(text, path, lambda keys: has("path", keys) and has("label", keys))
    table = table or spreadsheet.under_header(
        text, path, lambda keys: has("path", keys) or has("label", keys)
    )
    header, rows = table or (["path", "label"], _listed(text, path))
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    lines = [line for line, _ in rows]
    cells = [list(column) for column in zip(*(row for _, row in rows), strict=True)]
    # A column named for one role is not guessed for another: `subject` may be the class, and so no group.
    free = ["" if key(name) in map(key, columns.values()) else name for name in header]
    chosen = {
        role: _choose(role, columns.get(role), header if role in columns else free, path)
        for role in SPELLINGS
        if labelled or role != "label"
    }
    found = {role: cells[column] for role, column in chosen.items() if column is not None}
    others = {header[column]: cells[column] for column in range(len(header)) if column not in chosen.values()}
    others.pop("", None)
    if not labelled:
        found["label"] = ["0"] * len(rows)
    if "label" not in found and (names := spreadsheet.one_hot(others, lines, path)):
        found["label"], others = names, {}
    for role in ("path", "label"):
        if role not in found:
            raise InputError(f"{path} has no {role} column among {some(header, 12)}. Pass --{role}-column.")
    for role in ("path", "label", "split"):
        if "" in found.get(role, ()):
            raise InputError(
                f"{path}, line {lines[found[role].index('')]} has no {role}. Fill it in or remove the row."
            )

    fields = {}
    if "split" in found:
        fields["splits"] = texts(
            _split(cell, line, path) for cell, line in zip(found["split"], lines, strict=True)
        )
    if any(found.get("group", ())):
        fields["groups"] = texts(_groups(found["group"], path))
    if any(found.get("mask", ())):
        fields["masks"] = texts(locate(found["mask"], lines, path, path.parent))
    paths = locate(found["path"], lines, path, image_folder or path.parent)
    if repeats := len(paths) - len(set(paths)):
        logger.warning("%s names a file a second time in %s.", path, count(repeats, "row"))
    names = (
        list(map(spreadsheet.composed, found["label"]))
        if table
        else ilsvrc.named(paths, found["label"], path)
    )
    extra = {name: texts(values) for name, values in others.items()}
    return ImageSet.from_names(str(path), paths, names, columns=extra, **fields)


def _listed(text: str, path: Path) -> list[Row]:
    """Read a list of `path index`, as Caffe's."""
    rows = []
    for number, line in enumerate(text.splitlines(), start=1):
        if found := _LISTED.fullmatch(line):
            rows.append((number, [found[1], found[2]]))
        elif rows and line.strip():
            raise InputError(
                f"{path}, line {number} is not a path and a class index, as the lines above are."
            )
        elif line.strip():
            break
    if not rows:
        raise InputError(
            f"{path} has no header with path and label. Add one, or pass --path-column and --label-column."
        )
    return rows


def _choose(role: str, asked: str | None, header: list[str], path: Path) -> int | None:
    """Return the column that plays a role, if any does."""
    keys = list(map(key, header))
    if asked and key(asked) not in keys:
        raise InputError(f"In {path}: {unknown('column', asked, header)}")
    names = [key(asked)] if asked else [role] if role in keys else [n for n in SPELLINGS[role] if n in keys]
    if role == "group" or names[1:] == ["id"]:
        names = names[:1]
    matches = [column for column, name in enumerate(keys) if name in names]
    if len(matches) > 1:
        raise InputError(
            f"In {path}, the {role} could be any of {some(header[column] for column in matches)}. "
            f"Give each column its own name, and pass --{role}-column."
        )
    if matches and not asked and names != [role]:
        logger.info("Taking the column %r as the %s.", header[matches[0]], role)
    return matches[0] if matches else None


def _split(cell: str, line: int, path: Path) -> str:
    if not (split := split_named(cell)):
        raise InputError(f"{path}, line {line}: the split is {cell!r}. Write train, val or test.")
    return split


def _groups(cells: list[str], path: Path) -> list[str]:
    """Take P01 and p01 as one patient: joining two by mistake is harmless, and dividing one is a leak."""
    if blank := cells.count(""):
        logger.warning("%s has no group in %s. Each counts as a group of its own.", path, count(blank, "row"))
    spellings: dict[str, str] = {}
    return [spellings.setdefault(spreadsheet.composed(cell).casefold(), cell) for cell in cells]
