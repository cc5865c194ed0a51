"""95% intervals for rates: Wilson's, at the number of independent images that the sample is worth."""

import math
from statistics import NormalDist

import numpy as np

Interval = tuple[float, float]

Z = NormalDist().inv_cdf(0.975)

UNSEEN_GROUP = 0.4
"""Near 0% or 100%, a sample easily lacks the rare groups that go wholly the other way. This share of such
a group is added to it. The value is the one that brought simulated coverage closest to 95%."""


def student(samples: float) -> float:
    """Return the quantile that replaces `Z` when a variance comes from this many samples."""
    from scipy.special import stdtrit  # slow to import, and `predict` needs no interval

    return float(stdtrit(max(samples - 1, 1), 0.975))


def balanced_size(counts: np.ndarray) -> float:
    """Return Kish's effective sample size for a mean over classes of these sizes."""
    return float(len(counts) ** 2 / (1 / counts).sum())


def wilson(rate: float, size: float) -> Interval:
    """Return Wilson's interval for a proportion of `size` independent trials."""
    center = rate * size + Z**2 / 2
    reach = Z * math.sqrt(max(size * rate * (1 - rate), 0) + Z**2 / 4)
    low, high = (float((center + side * reach) / (size + Z**2)) for side in (-1, 1))
    return (low if rate > 0 else 0.0), (high if rate < 1 else 1.0)


def grouped_wilson(
    rate: float, variance: float, groups: float, cautious: float, limits: tuple[float, float]
) -> Interval:
    """Return Wilson's interval at the effective sample size (after Korn and Graubard, 1998).

    Args:
        rate: The estimate.
        variance: Its variance when whole groups are resampled.
        groups: How many groups that variance rests on.
        cautious: The size to assume where the sample shows no variance, as with a rate of 100%.
        limits: The least and the most that the size can be.
    """

    def at(variance: float, unseen: float) -> Interval:
        size = (rate * (1 - rate) + unseen / cautious) / (variance + unseen / cautious**2)
        return wilson(rate, float(np.clip(size, *limits)))

    # The doubts about the variance concern only the end that points away from the nearer extreme.
    plain = at(variance, 1e-9)
    wary = at(variance * (student(groups) / Z) ** 2, UNSEEN_GROUP * (2 * rate - 1) ** 2 + 1e-9)
    return (wary[0], plain[1]) if rate >= 0.5 else (plain[0], wary[1])


def mean_interval(hits: np.ndarray, groups: np.ndarray, classes: np.ndarray | None = None) -> Interval:
    """Return the interval of the mean of `hits` or, with `classes`, of the mean of each class's mean.

    The effective size lies between that of independent images and that of groups whose images are all
    alike. Without groups the two are equal, and this is Wilson's own interval.
    """
    labels = np.zeros(len(hits), int) if classes is None else np.unique(classes, return_inverse=True)[1]
    totals = np.bincount(labels)
    rates = np.bincount(labels, hits) / totals
    rate, spreads = float(rates.mean()), np.sqrt(rates * (1 - rates))

    # A cell is one group's images of one class.
    cells, cell_of, sizes = np.unique(groups * len(totals) + labels, return_inverse=True, return_counts=True)
    group, label = np.divmod(cells, len(totals))
    shares = sizes / totals[label]

    def variance_of(deviations: np.ndarray) -> float:
        """Of the rate, if each cell's mean lies this far from its class's, and groups are independent."""
        return float(np.square(np.bincount(group, shares * deviations)).sum()) / len(totals) ** 2

    def worth(kish: float, variance: float) -> float:
        """Kish's size, or less if the small classes are also the uncertain ones."""
        return min(kish, rate * (1 - rate) / variance) if variance else kish

    most = worth(balanced_size(totals), (spreads**2 / totals).sum() / len(totals) ** 2)
    least = min(most, worth(1 / variance_of(np.ones(len(cells))), variance_of(spreads[label])))
    # A large cell pulls its class's mean towards itself, and a class's only cell shows no spread at all.
    seen = (np.bincount(cell_of, hits) / sizes - rates[label]) / np.sqrt(np.maximum(1 - shares, 1e-12))
    variance = variance_of(np.where(shares < 1, seen, spreads[label]))
    count = min(len(np.unique(group)), balanced_size(np.bincount(label)))
    return grouped_wilson(rate, variance, count, least, (least, most))
