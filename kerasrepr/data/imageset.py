"""The one kind of image set that every source becomes."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerasrepr.data.decode import decode
from kerasrepr.data.decode.limits import FILE_LIMIT
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.resize import center_view
from kerasrepr.errors import InputError
from kerasrepr.info import PixelRange, ResizeRule
from kerasrepr.notebook import Displayed, frame

SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}


def split_named(text: str) -> str | None:
    """Return the split that a folder or a cell names, in any of the usual spellings."""
    name = text.lower()
    return name if name in SPLITS else _SPLIT_SPELLINGS.get(name)


def texts(values: Iterable[str]) -> np.ndarray:
    return np.fromiter(values, dtype=object)


def digest(data: bytes | np.ndarray) -> str:
    return hashlib.sha256(data.data if isinstance(data, np.ndarray) else data).hexdigest()[:32]


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as a small read
        if os.fstat(file.fileno()).st_size > FILE_LIMIT:
            raise InputError(f"{path} is over the limit of {FILE_LIMIT >> 30} GB. Shrink or tile it.")
        return file.readall()


def read_span(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(offset)
        return file.read(length)


@dataclass(frozen=True, eq=False)
class ImageSet(Displayed):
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
        tables: The label tables that were read, if any.
        synsets: WordNet IDs beside `class_names`, for ImageNet's classes.
        mirror: A mirrored image keeps its class. False for digit sets.
        declared_classes: The class list is the publisher's, so a class without images is no mistake.
        read: Returns the encoded bytes behind a path. Safe to call from several threads.
        pixel_range: How deep images become 8-bit. With None, each is scaled by itself.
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
    declared_classes: bool = False
    read: Callable[[str], bytes] = read_file
    pixel_range: PixelRange | None = None
    tables: tuple[str, ...] = ()

    @classmethod
    def from_names(cls, name: str, paths: Iterable[str], names: Sequence[str], **fields: Any) -> "ImageSet":
        """Build a set from each image's class name. The classes are sorted."""
        index = {label: number for number, label in enumerate(sorted(set(names)))}
        labels = np.fromiter(map(index.__getitem__, names), np.int64, len(names))
        return cls(name, texts(paths), labels, tuple(index), **fields)

    @classmethod
    def unlabelled(cls, name: str, paths: Sequence[str], **fields: Any) -> "ImageSet":
        """Build a set without labels: all its images are of one class, whose name is empty."""
        return cls(name, texts(paths), np.zeros(len(paths), np.int64), ("",), **fields)

    @property
    def labelled(self) -> bool:
        return self.class_names != ("",)

    def without_labels(self) -> "ImageSet":
        return replace(self, labels=np.zeros(len(self), np.int64), class_names=("",), synsets=())

    def __len__(self) -> int:
        return len(self.paths)

    def image(self, index: int) -> np.ndarray:
        """Return one image as upright uint8 RGB."""
        path = self.paths[index]
        return decode(self.read(path), path, self.pixel_range)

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

    def to_frame(self) -> Any:
        """Return a DataFrame of each `path`, and any `label`, `split`, `group`, `mask` and others."""
        own = {
            "path": self.paths,
            "label": texts(self.class_names)[self.labels] if self.labelled else None,
            "split": self.splits,
            "group": self.groups,
            "mask": self.masks,
        }
        present = {name: column for name, column in own.items() if column is not None}
        return frame(present | {name: column for name, column in self.columns.items() if name not in present})

    def _summary_frame(self) -> Any:
        splits = {name: counts for name in SPLITS if (counts := self.split(name).counts()).any()}
        return frame({"class": self.class_names, "images": self.counts(), **splits})

    def to_dataset(
        self, rule: ResizeRule, batch_size: int = 32, *, shuffle: bool = False, seed: int = 0
    ) -> Any:
        """Return a `tf.data.Dataset` of (uint8 RGB images, labels), resized and cropped as `predict` does.

        With `shuffle`, each pass has a new order. Deep images follow this set's `pixel_range`.
        """
        import tensorflow as tf

        rng = np.random.default_rng(seed)

        def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            order = rng.permutation(len(self)) if shuffle else np.arange(len(self))
            views = threaded_map(lambda index: center_view(self.image(index), rule), order, chunk=16)
            for start in range(0, len(self), batch_size):
                yield (
                    np.stack(list(islice(views, batch_size))),
                    self.labels[order[start : start + batch_size]],
                )

        signature = tf.TensorSpec((None, *rule.crop, 3), tf.uint8), tf.TensorSpec((None,), tf.int64)
        dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
        return dataset.apply(tf.data.experimental.assert_cardinality(-(-len(self) // batch_size))).prefetch(2)
