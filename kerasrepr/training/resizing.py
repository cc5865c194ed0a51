"""Progressive resizing: the early steps of a run see smaller images, which cost less."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import keras
from keras import ops

from kerasrepr.errors import InputError
from kerasrepr.layers.base import Tensor
from kerasrepr.models.architecture import assemble


def phases(sizes: tuple[float, ...], steps: int) -> Iterator[tuple[float, range]]:
    """Cut a run into one equal part for each size, and yield each size with its steps."""
    done = 0
    for size, same in groupby(sizes or (1.0,)):
        start, done = done, done + len(list(same))
        yield size, range(steps * start // (len(sizes) or 1), steps * done // (len(sizes) or 1))


def at_size(model: keras.Model, size: float) -> keras.Model:
    """Return a model with the same layers, for images whose sides are `size` times as long.

    A feature map on its way into a dense layer is enlarged to the shape that the layer knows.
    """
    if size == 1:
        return model
    height, width, channels = model.input.shape[1:]

    def call(layer: keras.Operation, *arguments: Any, **keywords: Any) -> Tensor:
        if isinstance(layer, keras.layers.Flatten) and len(layer.input.shape) == 4:
            return layer(ops.image.resize(ops.cast(arguments[0], "float32"), layer.input.shape[1:3]))
        return layer(*arguments, **keywords)

    images = keras.Input((round(size * height), round(size * width), channels))
    try:
        twin = keras.models.clone_model(model, images, lambda layer: layer, call_function=call)
    except ValueError as error:
        raise InputError(
            f"This model cannot train at {size:g} times its image size. Give larger sizes, or --set sizes=1."
        ) from error
    return assemble(twin.input, twin.output, model.name)
