"""The quadruplet loss (Chen, Chen, Zhang and Huang, 2017), with Euclidean distance for its learned metric."""

from dataclasses import dataclass
from typing import Any

from keras import ops

from kerasrepr.layers.base import Tensor, serializable
from kerasrepr.smalldata.feature.loss import FAR, MetricLoss, positives, squared_distances
from kerasrepr.smalldata.feature.method import MetricMethod
from kerasrepr.smalldata.feature.mining import checked, hinge_shares, masked


@serializable
class QuadrupletLoss(MetricLoss):
    """The triplet loss plus `[d(a, p)² - d(n, m)² + second_margin]+`, each mined on its own.

    Of all the images of a third class, `m` is the nearest to `n`. That keeps the cost cubic.
    """

    def __init__(
        self, margin: float = 0.2, second_margin: float = 0.1, mining: str = "all", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.margin, self.second_margin, self.mining = margin, second_margin, checked(mining)

    def shares(self, embeddings: Tensor, same: Tensor) -> Tensor:
        near, far = masked(squared_distances(embeddings, embeddings), positives(same), ~same)
        # Each image's nearest of another class will do, unless that is the anchor's: then the next class's.
        nearest_class = ops.take(same, ops.argmin(far, axis=1), axis=0)
        first, second = ops.min(far, axis=1), ops.min(ops.where(nearest_class, FAR, far), axis=1)
        between = ops.where(same, FAR, ops.where(ops.transpose(nearest_class), second[None], first[None]))
        triplets = hinge_shares(near, far, self.margin, self.mining)
        return triplets + hinge_shares(near, between, self.second_margin, self.mining)


@dataclass(frozen=True)
class Quadruplet(MetricMethod):
    """As triplet, and a pair of one class is also nearer than pairs from two other classes."""

    name = "quadruplet"
    least_classes = 3

    margin: float = 0.2
    second_margin: float = 0.1
    mining: str = "all"

    def loss(self) -> QuadrupletLoss:
        return QuadrupletLoss(self.margin, self.second_margin, self.mining)
