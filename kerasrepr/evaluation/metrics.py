"""Scores, each with a 95% interval that treats the images as independent."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Interval = tuple[float, float]

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Scores:
    """How well a model did. Rates are fractions.

    Attributes:
        images: The number scored.
        top1: The share of right decisions.
        top5: The share whose class is among the five likeliest.
        balanced_accuracy: The mean of `recall`.
        recall: For each class that has images, by name.
    """

    images: int
    top1: float
    top5: float
    balanced_accuracy: float
    top1_interval: Interval
    top5_interval: Interval
    balanced_accuracy_interval: Interval
    recall: dict[str, float]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Difference:
    """One model's accuracy minus another's on the same images, with McNemar's exact p-value."""

    difference: float
    interval: Interval
    p_value: float


def rank(probabilities: np.ndarray, threshold: float | None = None, top: int = 5) -> np.ndarray:
    """Return each image's `top` classes: the decision, then the others from likeliest down.

    The decision is the likeliest class, unless a two-class model has a `threshold` for class 1.
    """
    if threshold is not None:
        positive = probabilities[:, 1] >= threshold
        return np.stack([positive, ~positive], axis=1).astype(int)[:, :top]
    return np.argsort(-probabilities, axis=1, kind="stable")[:, :top].copy()


def score(
    labels: ArrayLike, probabilities: np.ndarray, class_names: Sequence[str], threshold: float | None = None
) -> Scores:
    """Score (images, classes) probabilities. `labels` and the columns both index `class_names`."""
    return score_ranked(np.asarray(labels), rank(probabilities, threshold), class_names)


def score_ranked(labels: np.ndarray, ranked: np.ndarray, class_names: Sequence[str]) -> Scores:
    """Score the five classes per image that `rank` returns."""
    hits, count = ranked == labels[:, None], len(labels)
    right, in_top5 = int(hits[:, 0].sum()), int(hits.sum())
    present, totals = np.unique(labels, return_counts=True)
    recall = np.bincount(labels, hits[:, 0])[present] / totals
    balanced, worth = float(recall.mean()), _effective_size(recall, totals)
    return Scores(
        images=count,
        top1=right / count,
        top5=in_top5 / count,
        balanced_accuracy=balanced,
        top1_interval=wilson(right, count),
        top5_interval=wilson(in_top5, count),
        balanced_accuracy_interval=wilson(balanced * worth, worth),
        recall={class_names[index]: float(value) for index, value in zip(present, recall, strict=True)},
    )


def _effective_size(recall: np.ndarray, totals: np.ndarray) -> float:
    """Return how many equally weighted images would measure a rate as well as these measure mean recall.

    It is Kish's effective sample size, or less if the small classes are also the uncertain ones.
    """
    kish = len(totals) ** 2 / (1 / totals).sum()
    variance = (recall * (1 - recall) / totals).sum() / len(totals) ** 2
    return float(min(kish, recall.mean() * (1 - recall.mean()) / variance) if variance else kish)


def wilson(successes: float, trials: float) -> Interval:
    """Return Wilson's 95% interval for a proportion."""
    center = successes + Z**2 / 2
    reach = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    low, high = (float((center + side * reach) / (trials + Z**2)) for side in (-1, 1))
    return (low if successes else 0.0), (high if successes < trials else 1.0)


def paired_difference(right: np.ndarray, baseline: np.ndarray) -> Difference:
    """Compare two models by which images each got right. The interval is Agresti and Min's."""
    from scipy.stats import binomtest  # half a second to import, and only comparisons need it

    wins, losses = int((right & ~baseline).sum()), int((baseline & ~right).sum())
    padded = len(right) + 2
    center = (wins - losses) / padded
    reach = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / padded) / padded
    return Difference(
        difference=(wins - losses) / len(right),
        interval=(max(center - reach, -1.0), min(center + reach, 1.0)),
        p_value=float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0,
    )
