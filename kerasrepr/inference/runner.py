"""The one loop that puts views into batches and runs a model on them."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import keras
import numpy as np

from kerasrepr.layers import Orientations
from kerasrepr.models.graph import has_layer
from kerasrepr.models.inference import forward
from kerasrepr.models.precision import gpus


def batch_size(height: int, width: int) -> int:
    """Return how many views to run at once. On a CPU, more than 20 of 224x224 spill from the cache."""
    return min(max(2**20 // (height * width), 1), 256) * (8 if gpus() else 1)


class Runner:
    """Runs a model as it stands, with the weights that it has at each call, on uint8 views.

    Every output has one row for each view. Where a model turns each view eight ways and does not average
    them, that row holds all eight, the upright one first.
    """

    def __init__(self, model: keras.Model) -> None:
        self._forward = forward(model)
        self._passes = Orientations.count if has_layer(model, Orientations) else 1

    def batch_size(self, height: int, width: int) -> int:
        return max(batch_size(height, width) // self._passes, 1)

    def batches(self, views: Iterable[np.ndarray], size: int | None = None) -> Iterator[Any]:
        """Yield the model's output or outputs for each batch of consecutive views of one shape."""
        for shape, alike in groupby(views, key=lambda view: view.shape[:2]):
            while batch := list(islice(alike, size or self.batch_size(*shape))):
                yield self._run(np.stack(batch))

    def __call__(self, views: Iterable[np.ndarray]) -> np.ndarray:
        """Return all the rows of a model that has one output."""
        return np.concatenate(list(self.batches(views)))

    def _run(self, batch: np.ndarray) -> Any:
        def by_view(output: np.ndarray) -> np.ndarray:
            if len(output) == len(batch):
                return output
            return output.reshape(self._passes, len(batch), *output.shape[1:]).swapaxes(0, 1)

        return keras.tree.map_structure(by_view, self._forward(batch))
