"""Convolutions that stay off TensorFlow's slow paths."""

import keras
from keras import ops

from kerasrepr.layers.base import Tensor, on_tensorflow, serializable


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


@serializable
class WideConv2D(keras.layers.Conv2D):
    """`Conv2D` for a wide, square, unpadded kernel with a stride, with the same weights and results.

    On a CPU, in float32 and at large batches, TensorFlow takes over a minute for one gradient of AlexNet's
    11x11 kernel. So in that precision it trains as a 3x3 kernel on 4x4 blocks of pixels.
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not (training and on_tensorflow() and self.compute_dtype == "float32"):
            return super().call(inputs)
        import tensorflow as tf

        block = self.strides[0]
        padding = [(0, 0), *[(0, -self.kernel_size[0] % block)] * 2, (0, 0)]
        filters = tf.nn.space_to_depth(tf.pad(tf.transpose(self.kernel, (3, 0, 1, 2)), padding), block)
        x = tf.pad(inputs, padding)
        height, width = (side - side % block for side in ops.shape(x)[1:3])
        x = tf.nn.space_to_depth(x[:, :height, :width], block)
        return self.activation(tf.nn.conv2d(x, tf.transpose(filters, (1, 2, 3, 0)), 1, "VALID") + self.bias)
