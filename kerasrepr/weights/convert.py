"""From the names and layouts of timm, torchvision and Caffe to those of our layers."""

import math
import re
from collections.abc import Mapping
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

_KEY = re.compile(r"(?:module\.|_orig_mod\.)*(.+)(?:\.(weight|bias|running_mean|running_var)|_([wb])_0)")
_LINEAR = {"weight": "kernel", "w": "kernel", "b": "bias"}
_NORM = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean", "running_var": "moving_variance"}

_RENAMES: tuple[tuple[str, Any], ...] = (
    (r"/", "_"),  # Caffe
    (r"^bn1$", "conv1_bn"),
    (r"^layer(\d)\.(\d+)\.", lambda match: f"stage{match[1]}_block{int(match[2]) + 1}_"),
    (r"bn(\d)$", r"conv\1_bn"),
    (r"downsample\.0$", "shortcut"),
    (r"downsample\.1$", "shortcut_bn"),
    (r"^pre_logits\.fc1$|^classifier\.[01]$", "fc6"),
    (r"^pre_logits\.fc2$|^classifier\.[34]$", "fc7"),
    (r"^head\.fc$|^classifier\.6$", "fc8"),
)


def convert(tensors: Mapping[str, np.ndarray], architecture: str) -> Tensors:
    """Rename and transpose a file's weights. The values are views: nothing is copied yet."""
    matches = [match for match in map(_KEY.fullmatch, tensors) if match]
    numbered = _numbered_convolutions({match[1] for match in matches}, architecture)
    converted = {}
    for match in matches:
        layer, part = numbered.get(match[1], match[1]), match[2] or match[3]
        for pattern, replacement in _RENAMES:
            layer = re.sub(pattern, replacement, layer)
        variable = (_NORM if layer.endswith("_bn") else _LINEAR).get(part, part)
        channels = 512 if architecture.startswith("vgg") else 256
        converted[layer, variable] = Stored(match[0], _channels_last(tensors[match[0]], layer, channels))
    return converted


def _numbered_convolutions(layers: set[str], architecture: str) -> dict[str, str]:
    """Name the layers of PyTorch's `features`, in which a ReLU takes one place and a pool one more."""
    places = sorted(int(match[1]) for layer in layers if (match := re.fullmatch(r"features\.(\d+)", layer)))
    if not architecture.startswith("vgg"):
        return {f"features.{place}": f"conv{index}" for index, place in enumerate(places, start=1)}
    names, stage, index, previous = {}, 1, 0, 0
    for place in places:
        stage, index = (stage + 1, 1) if place - previous > 2 else (stage, index + 1)
        names[f"features.{place}"], previous = f"conv{stage}_{index}", place
    return names


def _channels_last(value: np.ndarray, layer: str, pool5_channels: int) -> np.ndarray:
    if value.ndim == 4 and value.shape[:2] == (1, 1):  # how Caffe stores a dense layer
        value = value[0, 0]
    if layer == "fc6" and value.ndim == 2:  # its columns run over channels first, then rows and columns
        side = math.isqrt(value.shape[1] // pool5_channels)
        if side * side * pool5_channels == value.shape[1]:
            value = value.reshape(len(value), pool5_channels, side, side)
    return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
