"""The one loop that puts views into batches and runs a model on them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np


class BatchRunner(ABC):
    """Runs a model on uint8 views. Every output has one row for each view."""

    @abstractmethod
    def batch_size(self, height: int, width: int) -> int:
        """Return how many views of this size to run at once."""

    @abstractmethod
    def run(self, batch: np.ndarray) -> Any:
        """Return the output or outputs for one batch."""

    def batches(self, views: Iterable[np.ndarray], size: int | None = None) -> Iterator[Any]:
        """Yield the model's output or outputs for each batch of consecutive views of one shape."""
        for shape, alike in groupby(views, key=lambda view: view.shape[:2]):
            while batch := list(islice(alike, size or self.batch_size(*shape))):
                yield self.run(np.stack(batch))

    def __call__(self, views: Iterable[np.ndarray]) -> np.ndarray:
        """Return all the rows of a model that has one output."""
        return np.concatenate(list(self.batches(views)))
