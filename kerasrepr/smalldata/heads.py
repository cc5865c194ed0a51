"""Ending a method's training graph so that a classifier with several heads keeps their weighting."""

from typing import Any

import keras

from kerasrepr.layers.base import Tensor
from kerasrepr.layers.multihead import MultiHead


class HeadsOf(MultiHead):
    """A last layer whose output starts with `model`'s answers, which are weighted as `model` weights them."""

    def __init__(self, model: keras.Model, name: str | None = None) -> None:
        super().__init__(name=name)
        self._classes = model.output.shape[-1]
        self._weigh: Any = getattr(model.layers[-1], "loss_weights", None)

    def loss_weights(self, labels: Tensor, heads: Tensor) -> Tensor:
        return self._weigh(labels, heads[..., : self._classes])
