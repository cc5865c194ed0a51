"""NumPy archives of images and labels, as MedMNIST and Keras publish them. No pickle is ever loaded."""

import io
import zipfile
import zlib
from pathlib import Path

import cv2
import numpy as np
import tifffile

from kerasrepr.data.imageset import ImageSet, read_file, split_named, texts
from kerasrepr.data.sources.names import split_in, words
from kerasrepr.errors import InputError

LIMIT = 24_000_000_000
"""Bytes, unpacked. The arrays are held in memory, and MedMNIST's largest take 17 GB."""

_ROLES = {
    "images": "images",
    "image": "images",
    "x": "images",
    "labels": "labels",
    "label": "labels",
    "y": "labels",
}


def load(path: Path) -> ImageSet:
    arrays = _arrays(path)
    pixels: dict[str, np.ndarray] = {}
    paths, names, splits = [], [], []
    for split in ("", "train", "val", "test"):
        if (split, "labels") not in arrays or (split, "images") not in arrays:
            continue
        images, labels = (
            _checked(arrays[split, "images"], path),
            label_names(arrays[split, "labels"], str(path)),
        )
        if len(images) != len(labels):
            raise InputError(
                f"{path} has {len(images):,} {split} images and {len(labels):,} labels for them."
            )
        pixels[folder := f"{path}/{split or 'images'}"] = images
        paths += [f"{folder}/{row:06}" for row in range(len(images))]
        names += labels
        splits += [split or "train"] * len(images)
    if not paths:
        raise InputError(f"{path} needs the arrays train_images and train_labels, or images and labels.")

    def read(key: str) -> bytes:
        folder, _, row = key.rpartition("/")
        return _encoded(pixels[folder][int(row)]) if folder in pixels else read_file(key)

    divided = texts(splits) if set(splits) != {"train"} else None
    return ImageSet.from_names(str(path), paths, names, splits=divided, read=read, tables=(str(path),))


def _arrays(path: Path) -> dict[tuple[str, str], np.ndarray]:
    """Return the arrays by split and role, such as ("val", "labels") for val_labels or y_val."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > LIMIT:
            raise MemoryError
        with np.load(path, allow_pickle=False) as stored:
            roles = {name: " ".join(word for word in words(name) if not split_named(word)) for name in stored}
            return {
                (split_in(name), _ROLES[role]): stored[name] for name, role in roles.items() if role in _ROLES
            }
    except MemoryError:
        raise InputError(
            f"{path} does not fit in memory, or is over the limit of {LIMIT // 10**9} GB unpacked. "
            "Save its images as files in class folders."
        ) from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are not safe to load. "
            "Save arrays of numbers with numpy.savez."
        ) from error


def _checked(images: np.ndarray, path: Path) -> np.ndarray:
    """Return the images with any colour axis last."""
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] not in (1, 3):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim == 4 and images.shape[3] == 1:
        images = images[..., 0]
    if images.dtype.kind not in "buif" or images.ndim < 3 or images.shape[3:] not in ((), (3,)):
        raise InputError(
            f"{path} holds {images.dtype} images of shape {images.shape}. They must be numbers of shape "
            "(n, height, width) or (n, height, width, 3): volumes cannot be read."
        )
    if images.dtype.kind == "b":
        return images.astype(np.uint8) * 255
    if images.dtype.kind != "f" and images.min(initial=0) >= 0 and images.max(initial=0) < 2**16:
        return images.astype(np.uint8 if images.max(initial=0) < 256 else np.uint16, copy=False)
    return images.astype(np.float32, copy=False)


def label_names(labels: np.ndarray, source: str) -> list[str]:
    """Return each image's class or, from a column of 0 and 1 for each finding, a list such as "2|5"."""
    if labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all():
        return ["|".join(map(str, np.flatnonzero(row))) or "none" for row in labels]
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels == labels.round()).all():
        labels = labels.astype(np.int64)
    if labels.dtype.kind not in "buiUS" or labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise InputError(
            f"{source} holds {labels.dtype} labels of shape {labels.shape}. "
            "Give one whole number or name each."
        )
    return list(labels.astype(str).ravel().tolist())


def _encoded(image: np.ndarray) -> bytes:
    if image.dtype == np.float32:
        file = io.BytesIO()
        tifffile.imwrite(file, image, photometric="rgb" if image.ndim == 3 else "minisblack")
        return file.getvalue()
    return cv2.imencode(".png", image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()
