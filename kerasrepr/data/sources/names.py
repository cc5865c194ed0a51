"""What the names of files and folders say."""

import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from kerasrepr.data.imageset import split_named

IMAGE_WORDS = frozenset(["images", "image", "imgs", "img", "jpg", "jpeg", "png", "jpegimages", "input"])
_STORAGE_WORDS = IMAGE_WORDS | {"data", "dataset", "set", "files", "part", "batch", "fold", "folder"}
_BESIDE_IMAGES = frozenset(["masks", "labels", "annotations"])
_PEOPLE = "patient|subject|participant|person|case|sub(?=-)"
_NUMBER = r"[ _#-]*(?:(?:id|no)[ _.-]*)?[a-z]{0,3}-?\d+"

PATIENT_FOLDER = re.compile(rf"({_PEOPLE}|subj|pat(?![a-z])|pt|p(?=\d\d+$)){_NUMBER}", re.IGNORECASE)
PATIENT_FILE = re.compile(rf"({_PEOPLE}){_NUMBER}(?=[ _(-])", re.IGNORECASE)
MASK_WORDS = ("masks?", "seg(?:s|mentations?)?", "gt", "truths?", "labels?", "annotations?", "lesion", "roi")

_PATIENT_HINT = re.compile(rf"/(?=[psc])(?:(?:{_PEOPLE}|subj|pat|pt){_NUMBER}|p\d\d+/)")
_MASK_HINTS = [re.compile(rf"{word}(?![a-z])") for word in MASK_WORDS]  # one by one is far quicker
_CHUNK = 10_000

Paths = Sequence[str] | np.ndarray


def words(name: str) -> list[str]:
    """Return the runs of letters in a name, in lower case. TrainImages is two."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_in(name: str) -> str:
    """Return the split that a name such as `train_images` mentions, or "" unless there is just one."""
    splits = {split for word in words(name) if (split := split_named(word))}
    return splits.pop() if len(splits) == 1 else ""


def is_storage(name: str) -> bool:
    """Whether a folder's name, such as `batch2` or `test_images`, says nothing of what its images show."""
    found = words(name)
    return bool(found) and all(word in _STORAGE_WORDS | _BESIDE_IMAGES or split_named(word) for word in found)


def is_never_a_class(name: str) -> bool:
    """Whether a folder is named just for its kind of file, as `images`, `train_images` and `masks` are."""
    kinds = (IMAGE_WORDS - {"input"}) | _BESIDE_IMAGES
    return is_storage(name) and not kinds.isdisjoint(words(name))


def are_classes(names: Collection[str]) -> bool:
    """Whether folders are named as classes, and not as places to keep files or as patients."""
    telling = [name for name in names if not is_storage(name) and not PATIENT_FOLDER.match(name)]
    return len(telling) > 1 and not any(map(is_never_a_class, names))


def shared_start(paths: Paths) -> int:
    """Return the length of the folder that lies above all of `paths`."""
    return os.path.commonprefix([min(paths), max(paths)]).rfind(os.sep) + 1  # noqa: RUF071 - cut at a folder


class Glance(NamedTuple):
    """Whether any path may name a mask or a patient, and whether all end in the same four characters."""

    masks: bool
    patients: bool
    one_suffix: bool


def glance(paths: np.ndarray) -> Glance:
    """Search the paths as one text, so that a large, plain set need not have each of them parsed."""
    masks, patients, one_suffix = False, False, True
    above = paths[0][: shared_start(paths[[0, -1]])]
    for start in range(0, len(paths), _CHUNK):
        chunk = paths[start : start + _CHUNK].tolist()
        text = "\0".join(["", *chunk, ""]).replace(f"\0{above}", "\0/")
        one_suffix &= text.count(f"{paths[0][-4:]}\0") == len(chunk)
        text = text.replace(os.sep, "/").lower()
        masks = masks or any(hint.search(text) for hint in _MASK_HINTS)
        patients = patients or bool(_PATIENT_HINT.search(text))
    return Glance(masks, patients, one_suffix)
