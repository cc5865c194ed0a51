"""Grouped convolution that needs no XLA."""

import keras
from keras import ops

from kerasrepr.layers.base import Tensor, serializable


@serializable
class GroupedConv2D(keras.layers.Conv2D):
    """`Conv2D(groups=n)` as split, convolve and concatenate, with the same weights and results.

    On TensorFlow the stock layer always compiles with XLA, which is slow on a CPU and marks a
    SavedModel as needing XLA to be served.
    """

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        convolve = super().convolution_op
        parts = ops.split(inputs, self.groups, axis=-1), ops.split(kernel, self.groups, axis=-1)
        return ops.concatenate([convolve(x, w) for x, w in zip(*parts, strict=True)], axis=-1)
