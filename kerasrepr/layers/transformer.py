"""The parts of a Vision Transformer that Keras lacks."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, serializable


def bicubic_weights(old: int, new: int) -> np.ndarray:
    """Return the (new, old) matrix that resamples one axis with Pillow's antialiased bicubic filter."""
    step = old / new
    distance = np.abs((np.arange(old) + 0.5) - (np.arange(new)[:, None] + 0.5) * step) / max(step, 1)
    near, far = np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance)
    weights = np.select([distance < 1, distance < 2], [near, far])
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")


@serializable
class PatchTokens(keras.layers.Layer):
    """Turns a map of embedded patches into a sequence: learned tokens, then each patch plus its position.

    The positions keep the grid that they were trained on, and are resampled to the map's. So the same
    weights serve every image size.

    Args:
        grid: The side of the grid of positions.
        tokens: How many learned tokens come first: the class token, and then any registers.
    """

    keep_float32 = True

    def __init__(self, grid: int, tokens: int = 1, initializer: Any = "zeros", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.grid, self.tokens, self.initializer = grid, tokens, keras.initializers.get(initializer)

    def build(self, input_shape: Shape) -> None:
        width = input_shape[-1]
        self.prefix = self.add_weight((self.tokens, width), self.initializer, name="prefix")
        self.positions = self.add_weight((self.grid, self.grid, width), self.initializer, name="positions")

    def call(self, patches: Tensor) -> Tensor:
        _, rows, columns, width = patches.shape
        positions = ops.convert_to_tensor(self.positions)
        for side in (rows, columns):  # each round resamples the first axis, and swaps it with the second
            flat = ops.matmul(bicubic_weights(self.grid, side), ops.reshape(positions, (self.grid, -1)))
            positions = ops.transpose(ops.reshape(flat, (side, -1, width)), (1, 0, 2))
        x = ops.reshape(patches + positions, (-1, rows * columns, width))
        return ops.concatenate([ops.zeros_like(x[:, :1]) + self.prefix, x], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, rows, columns, width = input_shape
        return batch, self.tokens + rows * columns, width

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "grid": self.grid, "tokens": self.tokens}


@serializable
class SelfAttention(keras.layers.Layer):
    """Scaled dot-product attention. Each token comes in as its query, key and value, side by side."""

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def call(self, x: Tensor) -> Tensor:
        length, width = x.shape[1], x.shape[2] // 3
        depth = width // self.heads
        parts = ops.transpose(ops.reshape(x, (-1, length, 3, self.heads, depth)), (2, 0, 3, 1, 4))
        query, key, value = ops.unstack(parts)
        weights = ops.softmax(ops.matmul(query * depth**-0.5, ops.swapaxes(key, -1, -2)))
        return ops.reshape(ops.swapaxes(ops.matmul(weights, value), 1, 2), (-1, length, width))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *input_shape[:2], input_shape[2] // 3

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads}


@serializable
class LayerScale(keras.layers.Layer):
    """Multiplies each channel by a learned factor (Touvron and others, 2021)."""

    def build(self, input_shape: Shape) -> None:
        self.gamma = self.add_weight(input_shape[-1:], keras.initializers.Constant(0.1), name="gamma")

    def call(self, x: Tensor) -> Tensor:
        return x * self.gamma

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@serializable
class SwiGLU(keras.layers.Layer):
    """Gates the second half of the channels by the SiLU of the first (Shazeer, 2020)."""

    def call(self, x: Tensor) -> Tensor:
        gate, value = ops.split(x, 2, axis=-1)
        return ops.silu(gate) * value

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *input_shape[:-1], input_shape[-1] // 2
