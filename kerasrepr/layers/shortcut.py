"""ResNet's shortcut without parameters."""

from typing import Any

import keras
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, serializable


@serializable
class PaddedShortcut(keras.layers.Layer):
    """Shortcut A: keeps every `stride`-th row and column, and appends zeros up to `filters` channels."""

    def __init__(self, filters: int, stride: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.stride = filters, stride

    def call(self, x: Tensor) -> Tensor:
        x = x[:, :: self.stride, :: self.stride]
        return ops.pad(x, [(0, 0), (0, 0), (0, 0), (0, self.filters - x.shape[-1])])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sides = (side and -(-side // self.stride) for side in input_shape[1:3])
        return input_shape[0], *sides, self.filters

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "filters": self.filters, "stride": self.stride}
