"""Copies that their file names give away."""

import re

import numpy as np

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.linking import numbered

_EXPORTED = ".rf."
"""Roboflow names each augmented copy of `cat.jpg` like `cat_jpg.rf.HASH.jpg`."""


def namesakes(images: ImageSet) -> np.ndarray:
    """Number the images so that those of one class whose names differ only after `.rf.` share a number.

    The class counts because many sets number their files anew in each: `cat/1.jpg` is not `dog/1.jpg`.
    """
    originals = map(_original, images.paths)
    return numbered(name and f"{label}/{name}" for name, label in zip(originals, images.labels, strict=True))


def _original(path: str) -> str:
    if _EXPORTED not in path:
        return ""
    return re.split(r"[/\\\0]", path)[-1].rpartition(_EXPORTED)[0]  # `joined` marks a path with a NUL
