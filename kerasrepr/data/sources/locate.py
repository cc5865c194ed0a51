"""Finding the files that a table names, however it spells them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from kerasrepr.data.sources.folders import walk
from kerasrepr.data.spreadsheet import composed
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError


def _parts(path: str) -> list[str]:
    """Return a path's names from the file upwards, without their case."""
    return composed(path).casefold().replace("\\", "/").split("/")[::-1]


class _Tree:
    """The images under a folder, by name and by name without the extension."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def _index(self) -> tuple[dict[tuple[str, ...], list[str]], set[str]]:
        endings, folders = defaultdict(list), set()
        for path in walk(self.root):
            name, *above = _parts(path.removeprefix(f"{self.root}{os.sep}"))
            folders.update(above)
            for spelling in {name, name.rpartition(".")[0]} - {""}:
                for depth in range(len(above) + 1):
                    endings[spelling, *above[:depth]].append(path)
        return endings, folders

    def search(self, cell: str) -> list[str]:
        """Return the files whose path ends as `cell` does, less any folders of another machine."""
        endings, folders = self._index
        name, *above = _parts(cell)
        # A folder that exists here has to match, or a missing cats/1.jpg would become dogs/1.jpg.
        known = next((depth for depth, folder in enumerate(above) if folder not in folders), len(above))
        for depth in range(known, min(known, 1) - 1, -1):
            if found := endings.get((name, *above[:depth])):
                return found
        return []


def locate(cells: Sequence[str], lines: Sequence[int], table: Path, root: Path) -> list[str]:
    """Return the file for each cell: the path as written, or else its one match under `root`."""
    tree, base = _Tree(root), f"{root}{os.sep}"
    paths, missing = [], []
    searched: dict[str, list[str]] = {}
    for cell, line in zip(cells, lines, strict=True):
        written = cell.replace("\\", "/").removeprefix("./")
        path = written if written.startswith("/") or written[1:2] == ":" else base + written
        if cell and not os.path.isfile(path):  # noqa: PTH113 - a Path costs more than the check
            found = tree.search(written) or ([written] if Path(written).is_file() else [])
            if len(found) > 1:
                raise InputError(
                    f"{table}, line {line}: {cell!r} could be {some(found, 2)}. "
                    "Write more of the path, or pass --image-folder."
                )
            if not found:
                missing.append((line, cell))
                continue
            path = found[0]
            if searched.setdefault(path, _parts(written)[1:]) != _parts(written)[1:]:
                raise InputError(
                    f"{table}, line {line}: {cell!r} and another row's path both lead to {path}."
                )
        paths.append(path if cell else "")
    if missing:
        raise InputError(
            f"{table} names {count(len(missing), 'file')} not found under {root}, "
            f"first on line {missing[0][0]}: {some(cell for _, cell in missing)}. "
            "Correct the rows, or pass --image-folder."
        )
    return paths
