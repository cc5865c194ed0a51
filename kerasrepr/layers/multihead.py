"""Outputs that exist only in training, and the model that reduces them to one loss."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
from keras import ops

from kerasrepr.layers.base import Shape, Tensor, serializable

_exposed = ContextVar("every_head", default=False)


@contextmanager
def every_head() -> Iterator[None]:
    """Inside this block a multi-head layer called with `training=True` returns (batch, heads, classes).

    The first head is the prediction. `Classifier.fit` enters the block by itself; in a loop of your own,
    pass that output to `compute_loss`.
    """
    token = _exposed.set(True)
    try:
        yield
    finally:
        _exposed.reset(token)


class MultiHead(keras.layers.Layer):
    """A last layer with several classifiers in training and one answer otherwise."""

    keep_float32 = True

    @staticmethod
    def exposed() -> bool:
        return _exposed.get()

    def loss_weights(self, labels: Tensor, heads: Tensor) -> Tensor:
        """Return each head's share of each sample's loss, (batch, heads)."""
        raise NotImplementedError


@serializable
class AuxiliaryHeads(MultiHead):
    """Takes `[main, *auxiliaries]` and answers with `main`. Each auxiliary adds `weight` times its loss."""

    def __init__(self, weight: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = weight

    def call(self, heads: Sequence[Tensor], training: bool = False) -> Tensor:
        return ops.stack(list(heads), axis=1) if training and self.exposed() else heads[0]

    def loss_weights(self, labels: Tensor, heads: Tensor) -> Tensor:
        shares = ops.convert_to_tensor([1.0] + [self.weight] * (heads.shape[1] - 1))
        return ops.ones_like(heads[:, :, 0]) * shares

    def compute_output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return input_shapes[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "weight": self.weight}


def all_layers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    """Yield a model's layers in order, with those of nested models in their place."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from all_layers(layer)
        else:
            yield layer


@serializable
class Classifier(keras.Model):
    """A functional model that trains every head of its last layer under plain `compile` and `fit`.

    Use it in place of `keras.Model` when the output is `DynamicAttentionPooling` or `AuxiliaryHeads`.
    Any stock loss, metric, sample weight or class weight applies, and predictions are (batch, classes).
    """

    def __init__(self, inputs: Tensor, outputs: Tensor, name: str | None = None, **kwargs: Any) -> None:
        inputs, outputs = (x[0] if isinstance(x, list) and len(x) == 1 else x for x in (inputs, outputs))
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)
        if not isinstance(self._head(), MultiHead):
            raise ValueError("A Classifier must end in DynamicAttentionPooling or AuxiliaryHeads.")

    def _head(self) -> MultiHead:
        return list(all_layers(self))[-1]

    def train_step(self, *arguments: Any) -> Any:
        with every_head():
            return super().train_step(*arguments)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        if len(y_pred.shape) == 3:
            # Each head becomes a weighted sample of its own, so Keras's reduction across replicas holds.
            _, heads, classes = y_pred.shape
            weights = ops.stop_gradient(self._head().loss_weights(y, y_pred)) * heads
            if sample_weight is not None:
                weights *= ops.reshape(ops.cast(sample_weight, weights.dtype), (-1, 1))
            y, y_pred = ops.repeat(y, heads, axis=0), ops.reshape(y_pred, (-1, classes))
            sample_weight = ops.reshape(weights, (-1,))
        return super().compute_loss(x, y, y_pred, sample_weight, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if len(y_pred.shape) == 3:
            y_pred = y_pred[:, 0]
        return super().compute_metrics(x, y, y_pred, sample_weight)
