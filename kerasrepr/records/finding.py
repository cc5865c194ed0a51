"""Finding the files of a `split.csv` again, in a source that may have moved, grown or shrunk."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from kerasrepr import progress
from kerasrepr.data.imageset import ImageSet, digest, read_file, texts
from kerasrepr.data.parallel import threaded_map
from kerasrepr.errors import InputError
from kerasrepr.files import as_written
from kerasrepr.records.split import SplitTable

LEAST_SHARE = 0.25
"""A source with less of a table's files is another source. The rest may be masks, now unlisted."""


@dataclass(frozen=True, eq=False)
class Found:
    """Where the files of a table are now.

    Attributes:
        images: One for each row of the table, with the source's groups and without labels.
        in_source: For each row, the index of its file in the source, or -1.
        lost: For each row whose file is nowhere, a sentence that names it.
    """

    images: ImageSet
    in_source: np.ndarray
    lost: dict[int, str]


def file_digests(paths: np.ndarray, read: Callable[[str], bytes]) -> np.ndarray:
    """Return a hash of each file, or "" for one that cannot be opened."""

    def hashed(path: str) -> str:
        try:
            return digest(read(path))
        except (OSError, InputError):
            return ""

    return texts(progress.track(threaded_map(hashed, paths, chunk=64), "Checking images", len(paths)))


def find_files(table: SplitTable, source: ImageSet, digests: np.ndarray) -> Found | None:
    """Find each file in the source by its content, or else where it was. Return None for another source.

    Args:
        digests: Of the source's files. If the table has none, files are known by their paths alone.
    """
    by_content = any(table.digests)
    in_source = _rows_in_source(table, source, digests if by_content else np.full(len(source), ""))
    if np.mean(in_source >= 0) < LEAST_SHARE:
        return None
    paths, absent = source.paths[in_source], np.flatnonzero(in_source < 0).tolist()
    sample = np.flatnonzero(in_source >= 0)[:100]
    (was, now), _ = Counter(map(_roots, table.paths[sample], paths[sample])).most_common(1)[0]
    lost = {}
    for row in absent:
        stored = table.paths[row]
        places = [now + stored.removeprefix(was), stored] if stored.startswith(was) else [stored]
        present = [place for place in places if Path(place).is_file()]
        same = [
            place for place in present if not by_content or digest(read_file(place)) == table.digests[row]
        ]
        paths[row] = (same or present or places)[0]
        if not same:
            lost[row] = f"{paths[row]} {'has changed' if present else 'is missing'}."
    beside = set(paths[absent])

    def read(path: str) -> bytes:
        return read_file(path) if path in beside else source.read(path)

    groups = None if source.groups is None else np.where(in_source >= 0, source.groups[in_source], "")
    images = replace(source.take(in_source), paths=paths, groups=groups, read=read, masks=None, columns={})
    return Found(
        replace(images, labels=np.zeros(len(table), np.int64), class_names=("",), synsets=(), splits=None),
        in_source,
        lost,
    )


def _rows_in_source(table: SplitTable, source: ImageSet, digests: np.ndarray) -> np.ndarray:
    """Of several identical files, prefer the one at the same path, and then one with the same label."""
    names = list(map(as_written, source.class_names))
    by_path, by_label, by_digest = {}, {}, {}
    for row, (path, label, key) in enumerate(zip(source.paths, source.labels.tolist(), digests, strict=True)):
        by_path[key, as_written(path)] = row
        if key:
            by_label[key, names[label]] = by_digest[key] = row
    rows = (
        by_path.get((key, path), by_label.get((key, label), by_digest.get(key, -1)))
        for path, label, key in zip(table.paths, table.labels, table.digests, strict=True)
    )
    return np.fromiter(rows, np.int64, len(table))


def _roots(was: str, now: str) -> tuple[str, str]:
    """Return what differs between a file's former path and its present one: the folder that has moved."""
    pairs = zip(reversed(was), reversed(now), strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return was[: len(was) - shared], now[: len(now) - shared]
