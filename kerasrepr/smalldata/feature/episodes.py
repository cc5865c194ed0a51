"""Matching networks (Vinyals and others, 2016) and prototypical networks (Snell, Swersky and Zemel, 2017).

A batch is one episode: the first `shots` rows of each class are its support, and the rest are queries.
"""

from dataclasses import dataclass
from typing import Any

from keras import ops

from kerasrepr.errors import InputError
from kerasrepr.layers.base import Tensor, serializable
from kerasrepr.smalldata.feature.loss import MetricLoss, means, places, squared_distances
from kerasrepr.smalldata.feature.softmax import SoftmaxMethod, softmax_shares


@serializable
class MatchingLoss(MetricLoss):
    """A query attends to the support by a softmax of `scale` times dot products, and takes its labels.

    For embeddings of unit length those are the paper's cosines.
    """

    def __init__(self, shots: int = 1, scale: float = 5.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shots, self.scale = shots, scale

    def shares(self, embeddings: Tensor, same: Tensor) -> Tensor:
        support = places(same) < self.shots
        logits = self.scale * ops.matmul(embeddings, ops.transpose(embeddings))
        return softmax_shares(logits, ~support[:, None] & support[None], same)


@serializable
class PrototypicalLoss(MetricLoss):
    """A query is classified by a softmax of `-scale * d²` to the mean of each class's support."""

    def __init__(self, shots: int = 1, scale: float = 2.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shots, self.scale = shots, scale

    def shares(self, embeddings: Tensor, same: Tensor) -> Tensor:
        place = places(same)
        support, once = place < self.shots, ops.equal(place, 0)
        logits = -self.scale * squared_distances(embeddings, means(embeddings, same & support[None]))
        return softmax_shares(logits, ~support[:, None] & once[None], same)


@dataclass(frozen=True)
class _Episodes(SoftmaxMethod):
    shots: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.shots < self.class_size:
            raise InputError(
                f"shots must be at least 1, and below class_size to leave a query. They are {self.shots} "
                f"and {self.class_size}."
            )


@dataclass(frozen=True)
class Matching(_Episodes):
    """An embedding trained on few-shot episodes, in which a query attends to every example."""

    name = "matching"

    class_size: int = 2
    shots: int = 1

    def loss(self) -> MatchingLoss:
        return MatchingLoss(self.shots, self.scale)


@dataclass(frozen=True)
class Prototypical(_Episodes):
    """An embedding trained on few-shot episodes, in which a query goes to the nearest class mean."""

    name = "prototypical"
    least_per_class = 3  # its two shots and a query

    scale: float = 2.5

    def loss(self) -> PrototypicalLoss:
        return PrototypicalLoss(self.shots, self.scale)
