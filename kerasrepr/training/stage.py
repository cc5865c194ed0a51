"""One stretch of training: what the loop is given."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from kerasrepr.training.recipe import Recipe


@dataclass(frozen=True)
class Stage:
    """A model, its batches and its objective.

    Attributes:
        model: A functional model. It may wrap the one that will be saved, or share some of its layers.
        batches: Returns the `(x, y, sample_weight)` of a step, always the same for the same step. Each may
            be a nest of arrays with one row per image; every replica gets consecutive rows.
        recipe: The optimizer, its schedule and the length.
        images: The number of images in one epoch.
        loss: As `compile` takes it; None where layers call `add_loss`. By default, the recipe's
            cross-entropy, with accuracy as the metric.
        metrics: As `compile` takes them, beside a `loss` of the stage's own.
        frozen: Layers or models that do not change.
        new_layers: The names of those that train at `recipe.new_rate` times the rate.
        optimizer: Makes another optimizer from the schedule, as `keras.optimizers.Adam` does.
    """

    model: keras.Model
    batches: Callable[[int], tuple[Any, ...]]
    recipe: Recipe
    images: int
    loss: Any = "recipe"
    metrics: Any = None
    frozen: Sequence[keras.Layer] = ()
    new_layers: Collection[str] = ()
    optimizer: Callable[[Any], keras.Optimizer] | None = None

    @property
    def steps(self) -> int:
        return self.recipe.steps(self.images)


def split_epochs(
    epochs: float, share: float, rounding: Callable[[float], int] = round
) -> tuple[float, float]:
    """Return a share of a run's epochs, and the rest. Whole epochs give whole ones, at least one each."""
    if epochs != int(epochs):
        return share * epochs, (1 - share) * epochs
    first = max(1, rounding(share * epochs))
    return first, max(1, epochs - first)
