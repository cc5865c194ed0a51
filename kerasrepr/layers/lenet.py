"""The parts of the 1998 LeNet-5 that later networks dropped."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, serializable


@serializable
def scaled_tanh(x: Tensor) -> Tensor:
    """LeCun's activation, which maps -1 and 1 to themselves."""
    return 1.7159 * ops.tanh(x * (2 / 3))


@serializable
class Subsampling(keras.layers.Layer):
    """Sums each 2x2 block, then applies a learned scale and bias per channel. It starts as the mean."""

    def build(self, input_shape: Shape) -> None:
        self.scale = self.add_weight(input_shape[-1:], keras.initializers.Constant(0.25), name="scale")
        self.bias = self.add_weight(input_shape[-1:], "zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        return 4 * ops.average_pool(x, 2, 2) * self.scale + self.bias


@serializable
class PartlyConnectedConv2D(keras.layers.Layer):
    """An unpadded convolution in which output channel `i` sees only the channels `connections[i]`."""

    def __init__(self, connections: Sequence[Sequence[int]], size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.connections, self.size = tuple(map(tuple, connections)), size

    def build(self, input_shape: Shape) -> None:
        pairs = [(source, target) for target, sources in enumerate(self.connections) for source in sources]
        self.wiring = np.zeros((len(pairs), input_shape[-1], len(self.connections)), "float32")
        self.wiring[range(len(pairs)), *zip(*pairs, strict=True)] = 1
        limit = math.sqrt(3 * len(self.connections) / (len(pairs) * self.size**2))
        start = keras.initializers.RandomUniform(-limit, limit)
        self.filters = self.add_weight((self.size, self.size, len(pairs)), start, name="filters")
        self.bias = self.add_weight((len(self.connections),), "zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        kernel = ops.einsum("hwp,pio->hwio", self.filters, ops.cast(self.wiring, x.dtype))
        return ops.conv(x, kernel) + self.bias

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "connections": self.connections, "size": self.size}


@serializable
class CodeDistances(keras.layers.Layer):
    """Scores each class by minus the squared distance to its fixed, random code of -1s and 1s."""

    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes

    def build(self, input_shape: Shape) -> None:
        codes = np.random.default_rng(0).choice([-1.0, 1.0], (self.classes, input_shape[-1]))
        self.codes = self.add_weight(codes.shape, "zeros", trainable=False, name="codes")
        self.codes.assign(codes)

    def call(self, x: Tensor) -> Tensor:
        return -ops.sum(ops.square(x[..., None, :] - self.codes), axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classes": self.classes}
