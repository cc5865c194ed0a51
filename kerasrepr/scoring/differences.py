"""Whether one model is better than another on the same images."""

import math
from dataclasses import dataclass

import numpy as np

from kerasrepr.scoring.intervals import Interval, Z, balanced_size, student
from kerasrepr.scoring.predictions import Predictions


@dataclass(frozen=True)
class Difference:
    """One model's accuracy minus another's on the same images, with its 95% interval and exact p-value."""

    difference: float
    interval: Interval
    p_value: float


def paired_difference(predictions: Predictions, baseline: Predictions) -> Difference:
    """Compare two models by which images each got right.

    The interval is Agresti and Min's, with the counts divided by the design effect of the groups. The test
    exchanges the two models within whole groups. Without groups, it is McNemar's exact test.
    """
    if len(predictions.ranked) > 1 or len(baseline.ranked) > 1:
        raise ValueError("This test needs one answer for each image. `diagnostic.summaries` takes repeats.")
    gains = (predictions.right - baseline.right).astype(int)
    groups = np.unique(predictions.groups, return_inverse=True)[1]
    effect = _design_effect(gains, groups)
    wins, losses = (gains > 0).sum() / effect, (gains < 0).sum() / effect
    padded = len(gains) / effect + 2
    center = float(wins - losses) / padded
    reach = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / padded) / padded
    return Difference(
        difference=float(gains.mean()),
        interval=(max(center - reach, -1.0), min(center + reach, 1.0)),
        p_value=_exchange_test(np.bincount(groups, gains).astype(int)),
    )


def _design_effect(values: np.ndarray, groups: np.ndarray) -> float:
    """Return how many images are worth one independent image, in the mean of `values`."""
    sizes, deviations = np.bincount(groups), values - values.mean()
    most = float(np.square(sizes).sum() / len(values))
    if len(sizes) == 1:
        return most
    between = (np.bincount(groups, deviations) ** 2 / (1 - sizes / len(values))).sum()
    unseen = 0.05 * most  # a little of a group that differs throughout, which decides if no images differ
    widened = between * (student(len(sizes)) / Z) ** 2
    return float(np.clip((widened + unseen * most) / (np.square(deviations).sum() + unseen), 1, most))


def _exchange_test(gains: np.ndarray) -> float:
    """Return the chance of a total this far from zero, if each group's gain were as likely to be a loss."""
    from scipy.signal import convolve  # half a second to import, and only comparisons need them
    from scipy.stats import binom

    chances = np.ones(1)  # of each sum of the sizes of those gains that come out positive
    for size, count in zip(*np.unique(np.abs(gains[gains != 0]), return_counts=True), strict=True):
        alike = np.zeros(size * count + 1)
        alike[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = convolve(chances, alike)
    totals = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return float(np.clip(chances[np.abs(totals) >= abs(gains.sum())].sum(), 0, 1))


def seed_interval(differences: np.ndarray, groups: np.ndarray) -> Interval:
    """Return Student's 95% interval for the mean of several seeds' paired differences in balanced accuracy.

    Seeds can agree by luck on a few images, so the error is never taken to be less than that of the number
    of independent images which the difference stands for. `groups` has those of each class that is scored.
    """
    mean, seeds = float(differences.mean()), len(differences)
    spread = student(seeds) * differences.std(ddof=1) / math.sqrt(seeds)
    reach = float(max(spread, Z * math.sqrt(abs(mean) / balanced_size(groups[groups > 0]))))
    return mean - reach, mean + reach
