"""The last layer of an embedding."""

import keras
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, serializable


def unit_length(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.sum(ops.square(x), axis=-1, keepdims=True) + 1e-12)


@serializable
class UnitLength(keras.layers.Layer):
    """Scales each vector to length 1. Unlike Keras's own, it stays float32 and has a gradient at zero."""

    keep_float32 = True

    def call(self, x: Tensor) -> Tensor:
        return unit_length(x)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
