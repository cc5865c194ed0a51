"""The one kind of image set that every source becomes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerasrepr.data.decode import decode

SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}


def split_named(text: str) -> str | None:
    """Return the split that a folder or a cell names, in any of the usual spellings."""
    name = text.lower()
    return name if name in SPLITS else _SPLIT_SPELLINGS.get(name)


def texts(values: Iterable[str]) -> np.ndarray:
    return np.fromiter(values, dtype=object)


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as a small read
        return file.readall()


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Labelled images. Every array has one entry per image; those of text have dtype `object`.

    Attributes:
        name: The source, for messages and records.
        paths: File paths, or the keys of images that are not files.
        labels: Indices into `class_names`.
        class_names: The classes, as the source spells them.
        splits: "train", "val" or "test", where the source says.
        groups: Images of one group, such as a patient, stay on one side of any split.
        masks: Paths of segmentation masks.
        columns: The other columns of a label table.
        synsets: WordNet IDs beside `class_names`, for ImageNet's classes.
        mirror: A mirrored image keeps its class. False for digit sets.
        read: Returns the encoded bytes behind a path. Safe to call from several threads.
    """

    name: str
    paths: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    splits: np.ndarray | None = None
    groups: np.ndarray | None = None
    masks: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    synsets: tuple[str, ...] = ()
    mirror: bool = True
    read: Callable[[str], bytes] = read_file

    @classmethod
    def from_names(cls, name: str, paths: Iterable[str], names: Sequence[str], **fields: Any) -> "ImageSet":
        """Build a set from each image's class name. The classes are sorted."""
        index = {label: number for number, label in enumerate(sorted(set(names)))}
        labels = np.fromiter(map(index.__getitem__, names), np.int64, len(names))
        return cls(name, texts(paths), labels, tuple(index), **fields)

    def __len__(self) -> int:
        return len(self.paths)

    def image(self, index: int) -> np.ndarray:
        """Return one image as upright uint8 RGB."""
        path = self.paths[index]
        return decode(self.read(path), path)

    def counts(self) -> np.ndarray:
        """Return the number of images in each class."""
        return np.bincount(self.labels, minlength=len(self.class_names))

    def take(self, chosen: ArrayLike) -> "ImageSet":
        """Return the images picked by indices or a boolean mask. The class list stays whole."""
        rows = np.asarray(chosen)

        def pick(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[rows]

        return replace(
            self,
            paths=self.paths[rows],
            labels=self.labels[rows],
            splits=pick(self.splits),
            groups=pick(self.groups),
            masks=pick(self.masks),
            columns={name: values[rows] for name, values in self.columns.items()},
        )

    def split(self, name: str) -> "ImageSet":
        """Return the images of one split, which may be none."""
        return self.take(np.zeros(len(self), bool) if self.splits is None else self.splits == name)
