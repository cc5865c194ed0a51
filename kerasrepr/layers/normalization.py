"""Local response normalisation, and a faster batch normalisation."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, on_tensorflow, serializable


@serializable
class LocalResponseNormalization(keras.layers.Layer):
    """AlexNet's LRN: `x / (k + alpha * s) ** beta`, where `s` sums `x ** 2` over `size` adjacent channels.

    The defaults are the paper's. Caffe and PyTorch divide alpha by the size, so their usual
    constants are `k=1, alpha=2e-5` here.
    """

    def __init__(
        self, size: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if size < 1 or size % 2 == 0:
            raise ValueError(f"The size of an LRN window must be odd and positive, not {size}.")
        self.size, self.k, self.alpha, self.beta = size, k, alpha, beta

    def call(self, x: Tensor) -> Tensor:
        # The window sum is a 1x1 convolution with a banded matrix, which is fast at any precision.
        # Scaling before squaring keeps float16 from overflowing on 0-255 inputs.
        channel = np.arange(x.shape[-1])
        band = np.abs(channel[:, None] - channel) <= self.size // 2
        kernel = ops.cast(band[None, None].astype("float32"), x.dtype)
        scale = self.k + ops.conv(ops.square(x * self.alpha**0.5), kernel, data_format="channels_last")
        if self.beta != 0.75:
            return x * ops.power(scale, -self.beta)
        root = ops.rsqrt(scale)  # several times quicker than a general power
        return x * root * ops.sqrt(root)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "size": self.size,
            "k": self.k,
            "alpha": self.alpha,
            "beta": self.beta,
        }


@serializable
class FusedBatchNormalization(keras.layers.BatchNormalization):
    """Batch normalisation that trains through TensorFlow's fused kernel where that applies.

    The defaults are PyTorch's: Keras's momentum of 0.99 leaves wrong statistics after a short run.
    """

    def __init__(self, momentum: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(momentum=momentum, epsilon=epsilon, **kwargs)

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        plain = self.scale and self.center and not (self.synchronized or self.renorm) and mask is None
        images = len(inputs.shape) == 4 and self.axis in (-1, 3)
        if not (training and self.trainable and plain and images and on_tensorflow()):
            return super().call(inputs, training=training, mask=mask)
        import tensorflow as tf

        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        count = tf.cast(tf.reduce_prod(tf.shape(inputs)[:3]), variance.dtype)
        variance *= (count - 1) / count  # the kernel returns the unbiased estimate; Keras keeps the biased
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving * self.momentum + value * (1 - self.momentum))
        return outputs
