"""Local response normalisation, and a faster batch normalisation."""

from collections.abc import Callable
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

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return ops.custom_gradient(self._with_gradient)(x) if training else x * self._factors(x)[0]

    def _window_sum(self, x: Tensor, weight: float = 1.0) -> Tensor:
        # As a 1x1 convolution with a banded matrix, which is fast at any precision.
        channel = np.arange(x.shape[-1])
        band = weight * (np.abs(channel[:, None] - channel) <= self.size // 2)
        return ops.conv(x, ops.cast(band[None, None].astype("float32"), x.dtype), data_format="channels_last")

    def _factors(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return `k + alpha * s` to the powers of -beta and -1/2."""
        # Scaling before squaring keeps float16 from overflowing on 0-255 inputs.
        root = ops.rsqrt(self.k + self._window_sum(ops.square(x * self.alpha**0.5)))
        quick = self.beta == 0.75  # roots are several times quicker than a general power
        return root * ops.sqrt(root) if quick else ops.power(root, 2 * self.beta), root

    def _with_gradient(self, x: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
        """The gradient by hand makes half as many passes over memory as the automatic one."""
        factor, root = self._factors(x)
        y = x * factor

        def gradient(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
            upstream = arguments[0] if upstream is None else upstream
            shared = self._window_sum(upstream * y * ops.square(root), -2 * self.alpha * self.beta)
            return upstream * factor + x * shared

        return y, gradient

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
