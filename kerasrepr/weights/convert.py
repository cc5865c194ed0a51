"""From the names and layouts of timm, torchvision and Caffe to those of our layers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Stored(NamedTuple):
    """A tensor in Keras's layout, under the name that its file gives it.

    The kernel of a dense layer on a flattened map may keep its four axes: (height, width, channels, units).
    """

    name: str
    value: np.ndarray


Tensors = dict[tuple[str, str], Stored]
"""By the names of our layer and of its variable."""

Renames = Sequence[tuple[str, Any]]
"""Patterns and replacements for `re.sub`, which are applied to a layer's name in turn."""

_KEY = re.compile(r"(?:module\.|_orig_mod\.)*(.+)(?:\.(weight|bias|gamma|running_\w+)|_([wb])_0)")
_LINEAR = {"weight": "kernel", "w": "kernel", "b": "bias"}
_NORM = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean", "running_var": "moving_variance"}


def convert(
    tensors: Mapping[str, np.ndarray], renames: Renames, norms: str = "_bn$", strict: bool = False
) -> Tensors:
    """Rename and transpose a file's weights. The values are views: nothing is copied yet.

    Args:
        tensors: Under the file's own names.
        renames: The family's.
        norms: A pattern that finds the normalisation layers, by our names.
        strict: Keep tensors that are no layer's weight or bias, so that loading refuses the file.
    """
    converted = {}
    for name, value in tensors.items():
        if match := _KEY.fullmatch(name):
            layer, part = match[1], match[2] or match[3]
            for pattern, replacement in renames:
                layer = re.sub(pattern, replacement, layer)
            variable = (_NORM if re.search(norms, layer) else _LINEAR).get(part, part)
            converted[layer, variable] = Stored(name, _channels_last(value))
        elif strict:
            converted[name, ""] = Stored(name, value)
    return converted


def feature_places(tensors: Mapping[str, np.ndarray]) -> list[int]:
    """Return the places in PyTorch's `features` that hold weights. A ReLU or a pool takes a place too."""
    return sorted({int(match[1]) for name in tensors if (match := re.search(r"\bfeatures\.(\d+)\.", name))})


def unflatten(tensors: Tensors, layer: str, channels: int) -> Tensors:
    """Reorder the kernel of a dense layer on a square map, which PyTorch and Caffe flatten channels first."""
    if (stored := tensors.get((layer, "kernel"))) is None or stored.value.ndim != 2:
        return tensors
    side = math.isqrt(len(stored.value) // channels)
    if side * side * channels != len(stored.value):
        return tensors
    kernel = stored.value.T.reshape(-1, channels, side, side).transpose(2, 3, 1, 0)
    return tensors | {(layer, "kernel"): Stored(stored.name, kernel)}


def _channels_last(value: np.ndarray) -> np.ndarray:
    if value.ndim == 4 and value.shape[:2] == (1, 1):  # how Caffe stores a dense layer
        value = value[0, 0]
    return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
