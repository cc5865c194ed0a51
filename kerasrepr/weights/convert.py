"""From the tensors of PyTorch and Caffe to the variables of our layers."""

import re
from collections.abc import Mapping

import numpy as np

_PARTS = {
    "weight": "kernel",
    "bias": "bias",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}
_RESNET = (
    (r"^bn1$", "conv1_bn"),
    (r"^layer(\d)\.(\d+)\.", lambda match: f"stage{match[1]}_block{int(match[2]) + 1}_"),
    (r"bn(\d)$", r"conv\1_bn"),
    (r"downsample\.0$", "shortcut"),
    (r"downsample\.1$", "shortcut_bn"),
)


def convert(tensors: Mapping[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    out = {}
    for key, value in tensors.items():
        layer, _, part = key.rpartition(".")
        if part not in _PARTS:
            continue
        for pattern, replacement in _RESNET:
            layer = re.sub(pattern, replacement, layer)
        part = (
            {"weight": "gamma", "bias": "beta"}.get(part, _PARTS[part])
            if layer.endswith("_bn")
            else _PARTS[part]
        )
        out.setdefault(layer, {})[part] = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
    return out
