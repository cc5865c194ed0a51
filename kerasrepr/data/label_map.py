"""Renaming, merging and dropping classes."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from kerasrepr.data import spreadsheet
from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError, unknown

logger = logging.getLogger(__name__)

_HEADERS = (("from", "to"), ("old", "new"), ("source", "target"))


def _columns(keys: list[str]) -> tuple[int, int] | None:
    return next(((keys.index(old), keys.index(new)) for old, new in _HEADERS if {old, new} <= {*keys}), None)


def read_label_map(path: Path) -> dict[str, str]:
    """Read a table of from,to. It may leave out the header."""
    sheet = spreadsheet.Spreadsheet(path)
    if table := sheet.under_header(lambda keys: bool(_columns(keys))):
        header, rows = table
    else:
        header = list(_HEADERS[0])
        whole = next(
            (rows for rows in sheet.readings() if rows and all(len(cells) > 1 for _, cells in rows)), None
        )
        if whole is None:
            raise InputError(
                f"{path} is not a label map. Write the line from,to and then old,new for each class."
            )
        rows = [sheet.fitted(row, 2) for row in whole]
    columns = _columns(list(map(spreadsheet.key, header))) or ()
    mapping: dict[str, str] = {}
    for line, cells in rows:
        old, new = (spreadsheet.composed(cells[column]) for column in columns)
        if not old:
            raise InputError(f"{path}, line {line} does not say which class to map.")
        if mapping.setdefault(old, new) != new:
            raise InputError(f"{path}, line {line}: {old!r} is already mapped to {mapping[old]!r}.")
    if not mapping:
        raise InputError(f"{path} has a header and no rows.")
    return mapping


def relabel(images: ImageSet, mapping: Mapping[str, str | None]) -> ImageSet:
    """Rename classes. Those given one name merge, those given none are dropped, and the rest stay."""
    # One map may serve several sources. A name that this one lacks is a typo only if a class is left over.
    if set(images.class_names) - {*mapping, *mapping.values()}:
        for old in mapping:
            if old not in images.class_names:
                raise InputError(f"In the label map (from,to): {unknown('class', old, images.class_names)}")
    renamed = [mapping.get(name, name) for name in images.class_names]
    index = {name: number for number, name in enumerate(sorted(set(filter(None, renamed))))}
    labels = np.array([index[name] if name else -1 for name in renamed])[images.labels]
    if (labels < 0).all():
        raise InputError(f"The label map drops every image of {images.name}.")
    if dropped := [old for old, new in zip(images.class_names, renamed, strict=True) if not new]:
        logger.info("The label map drops %s: %s.", some(dropped), count(int((labels < 0).sum())))
    return replace(images, labels=labels, class_names=tuple(index), synsets=()).take(labels >= 0)
