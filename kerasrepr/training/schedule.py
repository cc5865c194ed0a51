"""The learning rate over a run."""

import math
from collections.abc import Sequence

import keras
from keras import ops

from kerasrepr.layers.base import Tensor
from kerasrepr.training.recipe import Recipe

PLATEAU_PATIENCE = 5
PLATEAU_DROPS = 3


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A recipe's rate at each of `steps` steps. Drops on a plateau come on top: see `plateaus`."""

    def __init__(self, recipe: Recipe, steps: int) -> None:
        self.recipe, self.steps = recipe, steps

    def __call__(self, step: Tensor) -> Tensor:
        recipe, step = self.recipe, ops.cast(step, "float32")
        warmup = round(recipe.warmup * self.steps)
        factor = ops.minimum(1.0, (step + 1) / max(warmup, 1))
        done = ops.clip((step - warmup) / max(self.steps - warmup, 1), 0.0, 1.0)
        if recipe.schedule == "linear":
            factor *= 1 - done
        elif recipe.schedule == "cosine":
            factor *= (1 + ops.cos(math.pi * done)) / 2
        elif recipe.schedule == "step":
            for drop in recipe.drops:
                factor *= ops.where(step >= round(drop * self.steps), recipe.drop_factor, 1.0)
        return recipe.rate * factor


def plateaus(accuracies: Sequence[float]) -> int:
    """Count the times that accuracy has stalled, up to the papers' three.

    A network that has not yet left chance, as the papers' initialisations are slow to, has not stalled.
    """
    count, best, waited = 0, -math.inf, 0
    for accuracy in accuracies:
        best, waited = (accuracy, 0) if accuracy > best else (best, waited + 1)
        if waited >= PLATEAU_PATIENCE and best > accuracies[0] + 0.02:
            count, waited = count + 1, 0
    return min(count, PLATEAU_DROPS)
