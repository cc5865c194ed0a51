"""Methods that act in feature space. Their losses also work under plain `compile` and `fit`."""

from kerasrepr.smalldata.feature.batches import ClassBatches
from kerasrepr.smalldata.feature.center import CenterLoss
from kerasrepr.smalldata.feature.contrastive import ContrastiveLoss
from kerasrepr.smalldata.feature.density import DensityLoss
from kerasrepr.smalldata.feature.episodes import MatchingLoss, PrototypicalLoss
from kerasrepr.smalldata.feature.loss import MetricLoss
from kerasrepr.smalldata.feature.method import MetricMethod
from kerasrepr.smalldata.feature.n_pair import NPairLoss
from kerasrepr.smalldata.feature.quadruplet import QuadrupletLoss
from kerasrepr.smalldata.feature.triplet import TripletLoss

__all__ = [
    "CenterLoss",
    "ClassBatches",
    "ContrastiveLoss",
    "DensityLoss",
    "MatchingLoss",
    "MetricLoss",
    "MetricMethod",
    "NPairLoss",
    "PrototypicalLoss",
    "QuadrupletLoss",
    "TripletLoss",
]
