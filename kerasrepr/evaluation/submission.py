"""The results file of ILSVRC-2012's classification task."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import PurePath

import numpy as np

from kerasrepr.files import StrPath, atomic
from kerasrepr.info import ModelInfo

_SYNSETS = files(__package__).joinpath("ilsvrc_ids.txt").read_text(encoding="utf-8").split()
"""In the devkit's order, which is not that of any model's outputs. Its IDs count from 1."""


def has_ilsvrc_classes(info: ModelInfo) -> bool:
    return sorted(info.synsets) == sorted(_SYNSETS)


def write_submission(path: StrPath, images: Sequence[str], ranked: np.ndarray, info: ModelInfo) -> None:
    """Write a line of devkit IDs for each image, likeliest first, in the order of the file names."""
    ids = np.array([_SYNSETS.index(synset) + 1 for synset in info.synsets])
    order = sorted(range(len(images)), key=lambda row: PurePath(images[row]).name)
    with atomic(path) as staged:
        np.savetxt(staged, ids[ranked[order]], fmt="%d")
