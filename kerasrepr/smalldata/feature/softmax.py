"""What the losses that end in a softmax share: the cross-entropy, and a temperature that is learned."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from kerasrepr.errors import InputError
from kerasrepr.layers.base import Shape, Tensor
from kerasrepr.smalldata.feature.loss import FAR, shares_of_mean
from kerasrepr.smalldata.feature.method import MetricMethod
from kerasrepr.training import Task


def softmax_shares(logits: Tensor, candidates: Tensor, same: Tensor) -> Tensor:
    """Return the cross-entropy of a softmax over each row's candidates. Those of its class are right.

    A row without a right candidate does not count.
    """
    right = candidates & same
    every, own = (ops.logsumexp(ops.where(mask, logits, -FAR), axis=1) for mask in (candidates, right))
    return shares_of_mean(every - own, ops.any(right, axis=1))


class _Gain(keras.layers.Layer):
    """Multiplies dot products and squared distances by one learned factor, which starts at 1."""

    keep_float32 = True

    def build(self, input_shape: Shape) -> None:
        self.log_gain = self.add_weight((), "zeros", name="log_gain")

    def call(self, x: Tensor) -> Tensor:
        return x * ops.exp(self.log_gain / 2)


@dataclass(frozen=True)
class SoftmaxMethod(MetricMethod):
    """Its loss's `scale` is only a start. No fixed one suits both easy classes and hard ones."""

    scale: float = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scale:
            raise InputError("scale must be above 0.")

    def objective(self, task: Task, embedder: keras.Model) -> dict[str, Any]:
        scaled = keras.Model(embedder.input, _Gain(name="gain")(embedder.output))
        return super().objective(task, scaled)
