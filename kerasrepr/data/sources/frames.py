"""A pandas DataFrame: a label table whose images are named, as in a file, or lie in a column."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.pictures import is_picture
from kerasrepr.data.sources import label_table
from kerasrepr.data.sources.columns import check_roles
from kerasrepr.data.sources.label_table import TableOptions
from kerasrepr.data.sources.memory import Held, with_numbered_classes
from kerasrepr.data.spreadsheet import as_text, key
from kerasrepr.errors import InputError

NAME = "DataFrame"


def is_frame(source: Any) -> bool:
    return hasattr(source, "columns") and hasattr(source, "iloc")


def load(frame: Any, options: TableOptions) -> tuple[ImageSet, Held]:
    """Read the rows in their order. Relative paths start from the working folder, and lines count from 0."""
    check_roles(options.columns)
    if not len(frame):
        raise InputError("The DataFrame has no rows.")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # a named index may be the patients or the paths
    header = list(map(as_text, frame.columns))
    columns = [
        [None if absent else cell for cell, absent in zip(values.tolist(), values.isna(), strict=True)]
        for _, values in frame.items()
    ]
    held, with_pixels = Held(NAME), [at for at, cells in enumerate(columns) if any(map(_holds_pixels, cells))]
    asked = options.columns.get("path")
    chosen = [at for at in with_pixels if asked is None or key(header[at]) == key(asked)]
    if len(chosen) > 1:
        raise InputError(
            f"The DataFrame has images under both {header[chosen[0]]!r} and {header[chosen[1]]!r}. "
            "Choose with load_images(frame, columns={'path': NAME})."
        )
    for at in chosen:
        for cell in columns[at]:
            held.add(cell)
        held.intake.check_scale()
        columns[at], options = (
            [*held.paths],
            replace(options, columns={**options.columns, "path": header[at]}),
        )
    kept = [at for at in range(len(header)) if at in chosen or at not in with_pixels]
    rows = [(row, [as_text(columns[at][row]) for at in kept]) for row in range(len(frame))]
    images = label_table.load_cells(
        ([header[at] for at in kept], rows), Path(NAME), options, locate=not chosen
    )
    return with_numbered_classes(replace(images, read=held.read), ()), held


def _holds_pixels(cell: Any) -> bool:
    is_scalar = isinstance(cell, str | os.PathLike) or getattr(cell, "shape", None) == ()
    return not is_scalar and is_picture(cell)
