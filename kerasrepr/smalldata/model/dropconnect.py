"""DropConnect (Wan, Zeiler, Zhang, LeCun and Fergus, 2013)."""

from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import layers, ops

from kerasrepr.data import ImageSet
from kerasrepr.errors import InputError
from kerasrepr.layers.base import Shape, Tensor, serializable
from kerasrepr.layers.dropout import ReplicaSeeds
from kerasrepr.smalldata.model.trunk import rewired, trunk
from kerasrepr.training import Method, Recipe, Task


@serializable
class DropConnect(layers.Wrapper):
    """Trains a `Dense` or `Conv2D` as if each example lost its own random weights and biases.

    A mask for each example would take the kernel's memory times the batch size. So each unit's input is
    drawn from the Gaussian with the mean and variance that the masks give it, which is how the paper does
    inference. Kept weights count `1 / (1 - rate)` times, so outside training this is the plain layer.

    Args:
        layer: The layer whose weights are dropped.
        rate: The chance of dropping each.
        seed: Of the noise.
    """

    keep_float32 = True  # squares overflow float16

    def __init__(self, layer: keras.Layer, rate: float = 0.5, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        if not 0 <= rate < 1:
            raise InputError(f"The chance of dropping must be at least 0 and below 1, not {rate}.")
        self.rate, self.seed, self.seed_generator = rate, seed, ReplicaSeeds(seed)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        layer = self.layer
        product, bias = getattr(layer, "convolution_op", ops.matmul), layer.bias if layer.use_bias else 0.0
        total = product(x, layer.kernel) + bias
        if training:
            squares = product(ops.square(x), ops.square(layer.kernel)) + bias * bias
            noise = keras.random.normal(ops.shape(total), dtype=x.dtype, seed=self.seed_generator)
            total += noise * ops.sqrt(self.rate / (1 - self.rate) * squares + 1e-7)
        return layer.activation(total)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(self.layer.compute_output_shape(input_shape))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate, "seed": self.seed}


@dataclass(frozen=True)
class DroppedConnections(Method):
    """Drop random weights of the dense layers, afresh for each image.

    It replaces the network's dropout. Without hidden dense layers it acts on the classifier, or under a
    DAP head on the last convolution.

    Attributes:
        drop: The chance of dropping each weight.
    """

    name = "dropconnect"
    space = "model"

    drop: float = 0.2

    def adapt(self, recipe: Recipe, images: ImageSet, replicas: int) -> Recipe:
        return replace(recipe, dropout=0.0)

    def train(self, task: Task) -> keras.Model:
        dense = [layer for layer in trunk(task.model) if isinstance(layer, layers.Dense)]
        convolutions = [layer for layer in task.model.layers if isinstance(layer, layers.Conv2D)]
        noisy = {
            layer: DropConnect(layer, self.drop, (task.batches.seed * 101 + at) % 2**31, name=layer.name)
            for at, layer in enumerate(dense[:-1] or dense or convolutions[-1:])
        }
        task.fit(model=rewired(task.model, noisy))
        return task.model
