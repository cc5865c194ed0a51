"""Maximum mean discrepancy (Long and others, 2015), and its class-weighted form (Yan and others, 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import ops

from kerasrepr.data import ImageSet
from kerasrepr.data.batches import Batches
from kerasrepr.layers.base import Tensor, serializable
from kerasrepr.smalldata.input.adaptation import Adaptation, fit_aligned, warmup_steps
from kerasrepr.smalldata.input.alignment import Alignment, standardized
from kerasrepr.training.recipe import Recipe
from kerasrepr.training.task import Task

WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""The kernel is the mean of `exp(-d / (width * m))` over these, for squared distances `d` of mean `m`."""

PRIOR_MOMENTUM = 0.95


def squared_mmd(source: Tensor, target: Tensor, weights: Tensor = None) -> Tensor:
    """Return the biased estimate of MMD² between two sets of rows. `weights` are those of the source's."""
    both = standardized(source, target)
    lengths = ops.sum(ops.square(both), axis=1)
    distances = (lengths[:, None] + lengths - 2 * ops.matmul(both, ops.transpose(both))) / (2 * both.shape[1])
    kernel = sum(ops.exp(-distances / width) for width in WIDTHS) / len(WIDTHS)
    u, v = ops.ones_like(source[:, 0]) if weights is None else weights, ops.ones_like(target[:, 0])
    signed = ops.concatenate([u / ops.sum(u), -v / ops.sum(v)])
    return ops.sum(signed[:, None] * kernel * signed)


@serializable
class MMD(Alignment):
    """An `Alignment` by `squared_mmd`."""

    def loss(self, inputs: Sequence[Tensor], ramp: Tensor, training: bool) -> Tensor:
        return ramp * self.strength * squared_mmd(*inputs[:2])


@serializable
class WeightedMMD(Alignment):
    """An `Alignment` that first gives the source the classes' shares in the target.

    It takes `[source, target, one-hot source labels, target probabilities]`. The target's shares are a
    moving average of its predicted classes.

    Args:
        counts: The source's number of images in each class.
        self_training: Multiplies the cross-entropy of the target images with their predicted classes.
    """

    def __init__(self, counts: Sequence[int], self_training: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.counts, self.self_training = tuple(map(int, counts)), self_training
        self.ratios = self.add_weight((len(counts),), "ones", trainable=False, aggregation="mean")

    def loss(self, inputs: Sequence[Tensor], ramp: Tensor, training: bool) -> Tensor:
        source, target, labels, probabilities = inputs
        if len(probabilities.shape) == 3:  # the heads of DAP or GoogLeNet
            probabilities = ops.mean(probabilities, axis=1)
        guessed = ops.one_hot(ops.argmax(probabilities, axis=1), len(self.counts))
        inverse_shares = ops.convert_to_tensor([sum(self.counts) / max(count, 1) for count in self.counts])
        seen = ops.mean(guessed, axis=0) * inverse_shares
        ratios = PRIOR_MOMENTUM * self.ratios + (1 - PRIOR_MOMENTUM) * seen
        if training:
            self.ratios.assign(ratios)
        discrepancy = squared_mmd(source, target, ops.sum(labels * ratios, axis=1) + 1e-6)
        doubt = -ops.mean(ops.log(ops.max(probabilities, axis=1)))
        return ramp * (self.strength * discrepancy + self.self_training * doubt)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "counts": self.counts, "self_training": self.self_training}


@dataclass(frozen=True)
class MMDMethod(Adaptation):
    """Match the features of source and target images by their maximum mean discrepancy."""

    name = "mmd"

    strength: float = 3.0

    def fit(self, task: Task, target: Batches, encoder: keras.Model) -> None:
        fit_aligned(task, target, encoder, MMD(self.strength, warmup_steps(task)))


@dataclass(frozen=True)
class WeightedMMDMethod(Adaptation):
    """MMD for a target whose classes have other shares, which are estimated from its predictions."""

    name = "weighted-mmd"

    strength: float = 3.0
    self_training: float = 0.1

    def adapt(self, recipe: Recipe, images: ImageSet, replicas: int) -> Recipe:
        return replace(recipe, mix=0)  # a blend of two images has no one class to count

    def fit(self, task: Task, target: Batches, encoder: keras.Model) -> None:
        counts = task.images.counts().tolist()
        alignment = WeightedMMD(counts, self.self_training, strength=self.strength, warmup=warmup_steps(task))
        fit_aligned(task, target, encoder, alignment)
