"""The bootstrap of whole groups, as weights, so that one code path gives a score and each resample's."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from kerasrepr.scoring.intervals import student

RESAMPLES = 1000


def resamples(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield how often each image is drawn when whole groups are, a few resamples at a time."""
    owners = np.unique(groups, return_inverse=True)[1]
    count, rng = owners.max() + 1, np.random.default_rng(0)
    for _ in range(RESAMPLES // 100):
        yield rng.multinomial(count, np.full(count, 1 / count), size=100)[:, owners].astype(float)


def percentiles(drawn: np.ndarray, groups: float) -> list[float] | None:
    """Return the percentile interval, widened for few groups as by Hesterberg (2015)."""
    defined, tail = drawn[np.isfinite(drawn)], ndtr(-student(groups) * math.sqrt(groups / max(groups - 1, 1)))
    return np.quantile(defined, [tail, 1 - tail]).tolist() if len(defined) else None
