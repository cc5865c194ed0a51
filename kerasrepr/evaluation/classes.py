"""Matching a data set's classes to a model's, by synset or name and never by position."""

import re
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError
from kerasrepr.info import ModelInfo


def match_classes(names: Sequence[str], synsets: Sequence[str], info: ModelInfo) -> np.ndarray:
    """Return the model's output for each class, or -1 where it has none.

    Where both sides have synsets, those decide. Otherwise a class matches on its exact name or synset,
    or else on the one name that differs only in letter case, spaces, underscores and hyphens.
    """
    by_synset = {synset: index for index, synset in enumerate(info.synsets) if synset}
    exact = by_synset | {name: index for index, name in enumerate(info.class_names)}
    loose = defaultdict(list)
    for index, name in enumerate(info.class_names):
        loose[_loosely(name)].append(index)

    def find(name: str, synset: str) -> int:
        if synset and by_synset:
            return by_synset.get(synset, -1)
        similar = loose[_loosely(name)]
        return exact.get(name, exact.get(synset, similar[0] if len(similar) == 1 else -1))

    return np.array([find(*pair) for pair in zip(names, synsets or [""] * len(names), strict=True)])


def _loosely(name: str) -> str:
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", " ", normalize("NFC", name).strip().casefold())


def model_labels(images: ImageSet, info: ModelInfo, model: str) -> np.ndarray:
    """Return each image's label as an index of the model's outputs."""
    names = [dict(info.merged).get(name, name) for name in images.class_names]
    outputs = match_classes(names, images.synsets, info)
    if missing := [images.class_names[at] for at in np.flatnonzero((outputs < 0) & (images.counts() > 0))]:
        numbered = all(map(str.isdecimal, missing))
        naming = "Name numbered labels with load_images(data, class_names=...). " * numbered
        raise InputError(
            f"{model} does not know {count(len(missing), 'class')} of {images.name}: {some(missing)}. "
            f"Its own are {some(info.class_names)}. {naming}Rename or drop classes with --label-map. "
            "For new classes, give examples of each with --support, or draw some with --shots."
        )
    return outputs[images.labels]
