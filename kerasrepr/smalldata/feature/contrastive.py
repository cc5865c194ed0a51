"""The contrastive loss (Hadsell, Chopra and LeCun, 2006)."""

from dataclasses import dataclass
from typing import Any

from keras import ops

from kerasrepr.layers.base import Tensor, serializable
from kerasrepr.smalldata.feature.loss import MetricLoss, positives, shares_of_mean, squared_distances
from kerasrepr.smalldata.feature.method import MetricMethod


@serializable
class ContrastiveLoss(MetricLoss):
    """`d² / 2` for a pair of one class, and `([margin - d]+)² / 2` for any other.

    Pairs of one class and pairs within the margin are averaged apart, since the second kind is far commoner.
    """

    def __init__(self, margin: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.margin = margin

    def shares(self, embeddings: Tensor, same: Tensor) -> Tensor:
        squares = squared_distances(embeddings, embeddings)
        short = self.margin - ops.sqrt(squares + 1e-12)
        pull = shares_of_mean(squares, positives(same))
        return (pull + shares_of_mean(ops.square(short), ~same & (short > 0))) / 2


@dataclass(frozen=True)
class Contrastive(MetricMethod):
    """An embedding that pulls pairs of one class together, and pushes others a margin apart."""

    name = "contrastive"

    margin: float = 1.0

    def loss(self) -> ContrastiveLoss:
        return ContrastiveLoss(self.margin)
