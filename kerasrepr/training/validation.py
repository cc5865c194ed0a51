"""Scoring a model while it trains."""

from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.inference import Runner
from kerasrepr.inference.views import center_views
from kerasrepr.info import ResizeRule
from kerasrepr.training.recipe import Recipe


class Validation:
    """A fixed sample of the held-out images: larger if the schedule acts on it, smaller if `brief`."""

    def __init__(self, images: ImageSet, rule: ResizeRule, recipe: Recipe, brief: bool = False) -> None:
        most = 10_000 if recipe.schedule == "plateau" else 200 if brief else 1000
        self.images, self.rule = images.take(np.random.default_rng(0).permutation(len(images))[:most]), rule

    @cached_property
    def views(self) -> np.ndarray:
        crops = center_views(self.images.image, range(len(self.images)), self.rule)
        # Each is copied as it comes, since a crop keeps the whole resized image alive.
        return np.fromiter(crops, np.dtype((np.uint8, (*self.rule.crop, 3))), len(self.images))

    def of(self, model: keras.Model) -> Callable[[], dict[str, float]]:
        """Return a function that scores a classifier as it then stands."""
        if not len(self.images):
            return dict
        labels, call = self.images.labels, Runner(model)

        def validate() -> dict[str, float]:
            answers = call(self.views)
            right = np.maximum(answers[np.arange(len(labels)), labels], 1e-7)
            return {
                "val_loss": float(-np.log(right).mean()),
                "val_accuracy": float((answers.argmax(axis=1) == labels).mean()),
            }

        return validate
