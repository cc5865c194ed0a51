"""Images that a program hands over: arrays, lists, a `tf.data.Dataset` or any other stream.

Each image is read as a file's bytes, so that the audit, the caches and the decoder treat it as any other.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from kerasrepr.data.decode.formats import format_of
from kerasrepr.data.imageset import ImageSet, read_file, texts
from kerasrepr.data.pictures import CHANNELS, Intake, encoded, is_picture
from kerasrepr.data.sources.folders import SUFFIXES
from kerasrepr.data.sources.npz import label_names
from kerasrepr.data.spreadsheet import as_text, composed
from kerasrepr.errors import InputError
from kerasrepr.files import writing

FORMS = "a path, (images, labels), a tf.data.Dataset or a pandas DataFrame"

_INFINITE = -1  # tf.data.INFINITE_CARDINALITY


class Held:
    """The images of one source, under keys such as "arrays[7]". A file keeps its path.

    Args:
        name: The source's.
        spool: Keep the images in a nameless temporary file. Otherwise the caller's own objects are
            referred to, and never copied.
    """

    def __init__(self, name: str, spool: bool = False) -> None:
        self.name, self.intake = name, Intake(name)
        self.paths: list[str] = []
        self._pictures: dict[str, Any] = {}
        self._spans: dict[str, tuple[int, int]] = {}
        self._spool, self._lock = spool, threading.Lock()
        self.has_files = self.has_dicom = False
        if spool:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the image set
            weakref.finalize(self, self._file.close)

    def __contains__(self, key: str) -> bool:
        return key in self._pictures or key in self._spans

    @property
    def has_pixels(self) -> bool:
        """Some of the images are not files on disk."""
        return bool(self._pictures or self._spans)

    def add(self, value: Any) -> None:
        key = f"{self.name}[{len(self.paths)}]"
        picture = self.intake.take(value, key)
        self.has_dicom |= isinstance(picture, bytes) and format_of(picture) == "dicom"
        if isinstance(picture, str | os.PathLike):
            key, self.has_files = os.fspath(picture), True
        elif self._spool:
            data = encoded(picture, key)
            self._spans[key] = self._file.tell(), len(data)
            with writing(tempfile.gettempdir()):
                self._file.write(data)
        else:
            self._pictures[key] = picture
        self.paths.append(key)

    def read(self, key: str) -> bytes:
        if key in self._pictures:
            return encoded(self._pictures[key], key)
        if key not in self:
            return read_file(key)
        offset, length = self._spans[key]
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)


def is_dataset(source: Any) -> bool:
    return hasattr(source, "as_numpy_iterator")


def _is_pair(source: Any) -> bool:
    """Tell (images, labels) from two images."""
    return isinstance(source, tuple) and len(source) == 2 and not all(map(is_picture, source))


def examples(source: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each image of a source in memory with its label, or with None."""
    if _is_pair(source):
        images, labels = source
        if not (isinstance(images, Sized) and isinstance(labels, Sized)) or isinstance(images, str | bytes):
            raise InputError(
                "In (images, labels), both must be arrays or lists, with an entry for each image."
            )
        if len(images) != len(labels):
            raise InputError(f"There are {len(images):,} images and {len(labels):,} labels for them.")
        if getattr(images, "ndim", 0) == 2:
            raise InputError(
                f"The images have the shape {tuple(images.shape)}. "  # type: ignore[attr-defined]
                "Reshape them to (images, height, width) or (images, height, width, 3)."
            )
        yield from zip(_rows(images), _rows(labels), strict=True)
    elif is_picture(source):
        yield source, None
    elif is_dataset(source):
        if int(source.cardinality()) == _INFINITE:
            raise InputError("The dataset repeats without end. Pass it as it was before .repeat().")
        for element in source.as_numpy_iterator():
            for image, label in _unbatched(element):
                yield _path_or_file(image), label
    elif isinstance(source, Mapping) or not (isinstance(source, Iterable) or hasattr(source, "__getitem__")):
        raise InputError(f"Cannot read images from the type {type(source).__name__}. Give {FORMS}.")
    elif getattr(source, "ndim", 0) == 3 and source.shape[0] == 3:
        raise InputError(
            f"An array of shape {tuple(source.shape)} may be one colour image or three grey ones. "
            "Pass [array] for one, or list(array) for three."
        )
    elif hasattr(source, "__array__"):
        yield from zip(_rows(source), repeat(None))
    else:
        for element in source:
            yield from _unbatched(element) if _is_batch(element) else [_image_and_label(element)]


def _rows(values: Any) -> Iterable[Any]:
    return np.asarray(values) if hasattr(values, "__array__") else values


def _image_and_label(element: Any) -> tuple[Any, Any]:
    if isinstance(element, Mapping) and "image" in element:
        return element["image"], element.get("label")
    if isinstance(element, tuple | list) and len(element) == 2:
        return element[0], element[1]
    return element, None


def _is_batch(element: Any) -> bool:
    """Outside tf.data, three axes are one image, since its colours may come first."""
    return not isinstance(element, np.ndarray) and getattr(_image_and_label(element)[0], "ndim", 0) == 4


def _unbatched(element: Any) -> Iterable[tuple[Any, Any]]:
    images, labels = _image_and_label(element)
    shape = tuple(getattr(images, "shape", ()))
    of_objects = len(shape) == 1 and images.dtype.kind in "OS"
    if len(shape) == 4 or of_objects or (len(shape) == 3 and shape[2] not in CHANNELS):
        return zip(_rows(images), repeat(None) if labels is None else _rows(labels), strict=False)
    return [(images, labels)]


def _path_or_file(image: Any) -> Any:
    """TensorFlow's strings are bytes, whether they hold a file or its name."""
    if isinstance(image, bytes) and 0 < len(image) < 4096 and b"\0" not in image:
        name = os.fsdecode(image)
        if name.lower().endswith(SUFFIXES) or os.path.isfile(name):  # noqa: PTH113 - takes any text
            return name
    return image


def load(source: Any, labelled: bool | None) -> tuple[ImageSet, Held]:
    """List the images. With `labelled` None they may have labels, and with False any labels are ignored.

    A stream is read once, into a temporary file, so that it is never held in memory and never shuffled anew.
    """
    kept = isinstance(source, list | tuple) or is_picture(source) or hasattr(source, "__array__")
    held = Held("dataset" if is_dataset(source) else "arrays" if kept else "stream", spool=not kept)
    labels = []
    for image, label in examples(source):
        held.add(image)
        labels.append(label)
    if not labels:
        raise InputError("There are no images in what was given.")
    held.intake.check_scale()
    missing = all(label is None for label in labels)
    if labelled and missing:
        raise InputError(f"These images have no labels. Give {FORMS}.")
    if labelled is False or missing:
        return ImageSet.unlabelled(held.name, held.paths, read=held.read), held
    names = _names(labels, held.name)
    images = ImageSet.from_names(held.name, held.paths, names, read=held.read, tables=(held.name,))
    return with_numbered_classes(images, getattr(source, "class_names", None) or ()), held


def _names(labels: list[Any], source: str) -> list[str]:
    try:
        array = np.array([np.asarray(label) if hasattr(label, "__array__") else label for label in labels])
    except ValueError:
        raise InputError(
            f"The labels of {source} differ in shape. Give one whole number or name each."
        ) from None
    if array.ndim == 1 and array.dtype.kind in "OSU":
        array = np.array([as_text(_plain(label)) for label in labels])
    if array.dtype.kind in "Uf" and (blank := np.argwhere((array == "") | (array != array))).size:
        raise InputError(f"{source}[{blank[0, 0]}] has no label. Fill it in or leave the image out.")
    return list(map(composed, label_names(array, source)))


def _plain(label: Any) -> Any:
    label = np.asarray(label)[()] if hasattr(label, "__array__") else label
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return None if str(label) == "<NA>" else label  # pandas's missing value cannot be compared


def with_numbered_classes(images: ImageSet, class_names: Sequence[str]) -> ImageSet:
    """Put classes that are whole numbers in their order, 9 before 10, and give them any `class_names`."""
    if len(class_names) and set(images.class_names) <= {"False", "True"}:
        images = replace(images, class_names=tuple(str(int(name == "True")) for name in images.class_names))
    if not all(name.isascii() and name.isdecimal() for name in images.class_names):
        if len(class_names) and not set(images.class_names) <= set(map(str, class_names)):
            raise InputError(
                f"class_names names the labels 0, 1, 2 and so on, and {images.name} has others, such as "
                f"{next(name for name in images.class_names if not name.isdecimal())!r}. Use label_map."
            )
        return images
    numbers = np.array(list(map(int, images.class_names)), object)
    order = np.argsort(numbers, kind="stable")
    names = texts(images.class_names)[order]
    if len(class_names):
        if numbers.max() >= len(class_names):
            raise InputError(
                f"{images.name} has the label {numbers.max()}, and there are only {len(class_names)} class "
                "names. The first is that of label 0."
            )
        names = texts(composed(str(class_names[number])) for number in numbers[order])
        if len(set(names)) < len(names):
            raise InputError("Two labels have the same class name. To merge classes, use label_map.")
    return replace(images, labels=np.argsort(order)[images.labels], class_names=tuple(names))
