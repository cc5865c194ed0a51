"""The learned change of every image that data fine-tuning leaves in a model."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, serializable

_REACH = 0.999
"""Keeps the division finite for a black or white pixel, however large the perturbation."""


@serializable
class Perturbation(keras.layers.Layer):
    """Maps each pixel `x`, on a scale of -1 to 1, to `tanh(atanh(x) + n)`, with one `n` for each place.

    It starts as the identity, and never leaves the range. Images of another size get `n` stretched.

    Args:
        black: The lowest value of each channel.
        white: The highest.
        closeness: In training, adds this times the mean squared change, on a scale of 0 to 1, to the loss.
        size: The height and width of `n`. By default those of the first images.
    """

    keep_float32 = True

    def __init__(
        self,
        black: Sequence[float] = (0.0,),
        white: Sequence[float] = (255.0,),
        closeness: float = 0.0,
        size: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.black, self.white, self.closeness = tuple(black), tuple(white), closeness
        self.size = tuple(size or ())

    def build(self, input_shape: Shape) -> None:
        self.size = self.size or tuple(input_shape[1:3])
        self.noise = self.add_weight((*self.size, input_shape[-1]), "zeros", name="noise")

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        shift = _REACH * ops.tanh(self.noise)
        for axis, side in enumerate(self.size):
            if images.shape[axis + 1] != side:
                wanted = ops.shape(images)[axis + 1]
                shift = ops.take(shift, ops.arange(wanted, dtype="int32") * side // wanted, axis=axis)
        black, white = (ops.convert_to_tensor(level, images.dtype) for level in (self.black, self.white))
        x = 2 * (images - black) / (white - black) - 1
        change = ((x + shift) / (1 + x * shift) - x) / 2  # by the addition formula of tanh
        if training and self.closeness:
            self.add_loss(self.closeness * ops.mean(ops.square(change)))
        return images + change * (white - black)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        own = {"black": self.black, "white": self.white, "closeness": self.closeness, "size": self.size}
        return {**super().get_config(), **own}
