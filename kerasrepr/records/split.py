"""`split.csv`: what a run or a study did with each image."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kerasrepr.data.imageset import ImageSet, texts
from kerasrepr.errors import InputError
from kerasrepr.files import write_csv

SPLIT_FILE = "split.csv"

Row = tuple[str, str, str, str]

_HEADER = ("path", "label", "split", "digest")


@dataclass(frozen=True, eq=False)
class SplitTable:
    """The columns of a `split.csv`, as `files.as_written` spells them.

    Attributes:
        splits: "train", "val", "test", "target", or why the image was left out.
        digests: A hash of each file, or "" where the set was too large to audit.
    """

    paths: np.ndarray
    labels: np.ndarray
    splits: np.ndarray
    digests: np.ndarray

    def __len__(self) -> int:
        return len(self.paths)

    def of(self, *splits: str) -> "SplitTable":
        """Return the rows of these splits, in the table's order."""
        rows = np.fromiter((split in splits for split in self.splits), bool, len(self))
        return SplitTable(self.paths[rows], self.labels[rows], self.splits[rows], self.digests[rows])


def rows_of(images: ImageSet, split: str, digests: Iterable[str]) -> Iterator[Row]:
    for path, label, digest in zip(images.paths, images.labels.tolist(), digests, strict=True):
        yield path, images.class_names[label], split, digest


def write_split(folder: Path, rows: Iterable[Row]) -> None:
    write_csv(folder / SPLIT_FILE, _HEADER, rows)


def has_own_table(folder: Path) -> bool:
    """Tell our table from a user's own `split.csv`, which may lie beside a model that they saved."""
    if not (folder / SPLIT_FILE).is_file():
        return False
    with (folder / SPLIT_FILE).open("rb") as file:
        header = file.readline(1000)
    return b"digest" in header or any((folder / name).is_file() for name in ("run.json", "results.json"))


def read_split(folder: Path) -> SplitTable | None:
    """Return a folder's table, if it has one."""
    if not (folder / SPLIT_FILE).is_file():
        return None
    with (folder / SPLIT_FILE).open(newline="", encoding="utf-8-sig", errors="replace") as file:
        try:
            header, *rows = filter(None, csv.reader(file))
            places = [header.index(name) for name in _HEADER]
            return SplitTable(*(texts([row[place] for row in rows]) for place in places))
        except (ValueError, IndexError, csv.Error) as error:
            raise damaged(folder) from error


def damaged(folder: Path) -> InputError:
    return InputError(f"{folder / SPLIT_FILE} is damaged. Restore it, or move it away to go on without it.")
