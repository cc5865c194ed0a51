"""Progressive resizing: the early steps of a run see smaller images, which cost less."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import keras
import numpy as np
from keras import ops

from kerasrepr.layers import DynamicAttentionPooling
from kerasrepr.layers.base import Tensor
from kerasrepr.models import model_info
from kerasrepr.models.architecture import assemble

LEAST_SIDE = 16


def phases(sizes: tuple[float, ...], steps: int) -> Iterator[tuple[float, range]]:
    """Cut a run into one equal part for each size, and yield each size with its steps."""
    done = 0
    for size, same in groupby(sizes or (1.0,)):
        start, done = done, done + len(list(same))
        yield size, range(steps * start // (len(sizes) or 1), steps * done // (len(sizes) or 1))


def at_size(model: keras.Model, size: float) -> keras.Model:
    """Return a model with the same layers, for images whose sides are `size` times as long.

    They are longer where that would be under `LEAST_SIDE`, or too short for the network's kernels.
    """
    if size == 1:
        return model
    (height, width), channels = model_info(model).rule.crop, model.inputs[0].shape[-1]
    for share in np.arange(max(size, LEAST_SIDE / min(height, width)), 1, 1 / 8):
        images = keras.Input((round(share * height), round(share * width), channels))
        with suppress(ValueError):
            twin = keras.models.clone_model(model, images, lambda layer: layer, call_function=_call)
            return assemble(twin.input, twin.output, model.name)
    return model


def _call(layer: keras.Operation, *arguments: Any, **keywords: Any) -> Tensor:
    """Call a layer, first enlarging the feature map of one that needs the shape it was built for."""
    if isinstance(layer, keras.layers.Flatten | DynamicAttentionPooling) and len(layer.input.shape) == 4:
        return layer(ops.image.resize(ops.cast(arguments[0], "float32"), layer.input.shape[1:3]))
    return layer(*arguments, **keywords)
