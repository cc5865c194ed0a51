"""Scoring a model while it trains."""

from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.resize import center_view
from kerasrepr.info import ResizeRule
from kerasrepr.models.inference import forward
from kerasrepr.training.recipe import Recipe


def center_views(images: ImageSet, rule: ResizeRule) -> np.ndarray:
    """Return every image as the model would be shown it, in one uint8 array."""
    views = threaded_map(lambda row: center_view(images.image(row), rule), range(len(images)), chunk=32)
    return np.stack(list(views))


def outputs(call: Callable[[np.ndarray], np.ndarray], views: np.ndarray) -> np.ndarray:
    """Return the output of a `forward` function for all of `views`, a batch at a time."""
    size = 250 if views.shape[1] <= 64 else 50
    return np.concatenate([call(views[start : start + size]) for start in range(0, len(views), size)])


class Validation:
    """A fixed sample of the held-out images."""

    def __init__(self, images: ImageSet, rule: ResizeRule, recipe: Recipe) -> None:
        most = (
            10_000 if recipe.schedule == "plateau" else 1000
        )  # a schedule that acts on it needs it steadier
        self.images, self.rule = images.take(np.random.default_rng(0).permutation(len(images))[:most]), rule

    @cached_property
    def views(self) -> np.ndarray:
        return center_views(self.images, self.rule)

    def of(self, model: keras.Model) -> Callable[[], dict[str, float]]:
        """Return a function that scores a classifier as it then stands."""
        labels, call = self.images.labels, forward(model)

        def validate() -> dict[str, float]:
            answers = outputs(call, self.views)
            right = np.maximum(answers[np.arange(len(labels)), labels], 1e-7)
            return {
                "val_loss": float(-np.log(right).mean()),
                "val_accuracy": float((answers.argmax(axis=1) == labels).mean()),
            }

        return validate
