"""Finding the files that a table names, however it spells them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from kerasrepr.data.sources.folders import walk
from kerasrepr.data.sources.masks import find_masks
from kerasrepr.data.sources.names import shared_start, split_in
from kerasrepr.data.spreadsheet import composed
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError

_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


def _parts(path: str) -> list[str]:
    """Return a path's names from the file upwards, without their case."""
    return composed(path).casefold().replace("\\", "/").split("/")[::-1]


def _as_number(name: str) -> str:
    """Return what 1, 1.0 and 001 share, as a name that no file has. A spreadsheet drops an ID's zeros."""
    return f"/{found[1]}" if (found := _NUMBER.fullmatch(name)) else ""


class _Tree:
    """The images under a folder, by name and by name without the extension."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def _files(self) -> list[str]:
        return list(walk(self.root))

    @cached_property
    def _index(self) -> tuple[dict[tuple[str, ...], list[str]], set[str]]:
        endings, folders = defaultdict(list), set()
        for path in self._files:
            name, *above = _parts(path.removeprefix(f"{self.root}{os.sep}"))
            folders.update(above)
            stem = name.rpartition(".")[0]
            for spelling in {name, stem, _as_number(stem)} - {""}:
                for depth in range(len(above) + 1):
                    endings[spelling, *above[:depth]].append(path)
        return endings, folders

    @cached_property
    def masks(self) -> dict[str, str]:
        """The image of each mask, or "" if it has none."""
        owners = find_masks(self._files, np.zeros(len(self._files), int))
        return {self._files[mask]: "" if row is None else self._files[row] for mask, row in owners.items()}

    def exact(self, cell: str) -> list[str]:
        path = cell if cell.startswith("/") or cell[1:2] == ":" else f"{self.root}{os.sep}{cell}"
        return [path] if os.path.isfile(path) else []  # noqa: PTH113 - a Path costs more than the check

    def search(self, cell: str, numbers: bool) -> list[str]:
        """Return the files whose path ends as `cell` does, less any folders of another machine."""
        endings, folders = self._index
        name, *above = _parts(cell)
        # A folder that exists here has to match, or a missing cats/1.jpg would become dogs/1.jpg.
        known = next((depth for depth, folder in enumerate(above) if folder not in folders), len(above))
        for spelling in (name, _as_number(name)) if numbers else (name,):
            for depth in range(known, min(known, 1) - 1, -1):
                if found := endings.get((spelling, *above[:depth])):
                    return found
        return []


class Locator:
    """Finds a table's files: each path as written, or else its one match under the images' folder.

    Args:
        table: The table's file.
        lines: Each row's line in it.
        splits: Each row's split, or "". It settles a name that is in the folders of several splits.
        image_folder: Where the images are, if not under the table's folder.
    """

    def __init__(
        self, table: Path, lines: Sequence[int], splits: Sequence[str], image_folder: Path | None
    ) -> None:
        self._table, self._lines, self._splits = table, lines, splits
        self._beside = _Tree(table.parent)
        self._tree = _Tree(image_folder) if image_folder else self._beside
        self._met_masks = False

    def images(self, cells: Sequence[str], numbers: bool) -> list[str]:
        """Return the file for each cell. With `numbers`, the ID 1 also finds 001.bmp."""
        return self._locate(cells, "path", [self._tree], numbers, ())

    def masks(self, cells: Sequence[str], images: Sequence[str]) -> list[str]:
        """Return the file for each cell of a mask column. No row's image is a mask."""
        return self._locate(cells, "mask", list(dict.fromkeys([self._beside, self._tree])), True, set(images))

    def masks_beside(self, images: Sequence[str]) -> list[str]:
        """Return each image's mask, if the search for the images had to tell them from masks."""
        owned = reversed(self._tree.masks.items()) if self._met_masks else ()
        masks = {image: mask for mask, image in owned}
        return [masks.get(image, "") for image in images]

    def _locate(
        self, cells: Sequence[str], role: str, trees: list[_Tree], numbers: bool, taken: Collection[str]
    ) -> list[str]:
        paths, missing = [], []
        searched: dict[str, list[str]] = {}
        for cell, line, split in zip(cells, self._lines, self._splits, strict=True):
            written = cell.replace("\\", "/").removeprefix("./")
            exact = [path for tree in trees for path in tree.exact(written) if path not in taken]
            if exact or not cell:
                paths.append(exact[0] if cell else "")
                continue
            searches = (
                [path for path in tree.search(written, numbers) if path not in taken] for tree in trees[::-1]
            )
            found = next(filter(None, searches), [written] if Path(written).is_file() else [])
            if len(found := self._narrowed(found, split, role)) > 1:
                raise InputError(
                    f"{self._table}, line {line}: {cell!r} could be {some(found, 2)}. "
                    "Write more of its path or its extension, or pass a narrower --image-folder."
                )
            if not found:
                missing.append((line, cell))
            elif searched.setdefault(found[0], _parts(written)[1:]) != _parts(written)[1:]:
                raise InputError(
                    f"{self._table}, line {line}: {cell!r} and another row's path both lead to {found[0]}."
                )
            paths += found
        if missing:
            raise InputError(
                f"{self._table} names {count(len(missing), 'file')} not found under {self._tree.root}, "
                f"first on line {missing[0][0]}: {some(cell for _, cell in missing)}. "
                f"Correct the rows, or pass --image-folder or --{role}-column."
            )
        return paths

    def _narrowed(self, found: list[str], split: str, role: str) -> list[str]:
        """Of several matches, keep those in the row's split, and the images or the masks."""
        if len(found) > 1 and split:
            start = shared_start(found)
            found = [path for path in found if split_in(path[start:].rpartition(os.sep)[0]) == split] or found
        if len(found) > 1:
            self._met_masks = True
            found = [path for path in found if (path in self._tree.masks) == (role == "mask")] or found
        return found
