"""Each class against the rest."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kerasrepr.scoring import roc
from kerasrepr.scoring.intervals import Interval, mean_interval
from kerasrepr.scoring.predictions import Predictions

Estimate = tuple[float, Interval]


def with_intervals(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    """Return scores as the stored results hold them: each by its name, and again under "intervals"."""
    return {
        **{key: found and found[0] for key, found in estimates.items()},
        "intervals": {key: found and list(found[1]) for key, found in estimates.items()},
    }


def per_class(answers: Predictions, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return the sensitivity, specificity, precision and AUC of each class that has images."""
    found = {}
    for label in np.unique(answers.labels).tolist():
        own, called = answers.labels == label, answers.decided == label
        estimates = {
            "sensitivity": _share(called[:, own], answers.groups[own]),
            "specificity": _share(~called[:, ~own], answers.groups[~own]),
            "precision": precision(answers, label),
            "auc": roc.area(answers, [label]),
        }
        found[names[label]] = {"images": int(own.sum()), **with_intervals(estimates)}
    return found


def precision(answers: Predictions, label: int, prevalence: float | None = None) -> Estimate | None:
    """Return the share of right answers among those that name a class, at its own prevalence or another."""
    own, called = answers.labels == label, answers.decided == label
    if not called.any(axis=1).all():
        return None
    if prevalence is None:
        rate, rows = (called[:, own].sum(axis=1) / called.sum(axis=1)).mean(), np.nonzero(called)[1]
        low, high = mean_interval(own[rows], answers.groups[rows])
    else:
        hits, alarms = (_share(called[:, side], answers.groups[side]) for side in (own, ~own))
        if hits is None or alarms is None:
            return None
        odds, found = prevalence / (1 - prevalence), prevalence * called[:, own].mean(axis=1)
        rate = (found / (found + (1 - prevalence) * called[:, ~own].mean(axis=1))).mean()
        low = 1 - 1 / (1 + odds * _least_ratio(hits, alarms))
        high = 1 / (1 + _least_ratio(alarms, hits) / odds)
    # The rate is a mean over the repeats, and the interval comes from pooling them.
    return float(rate), (float(min(low, rate)), float(max(high, rate)))


def _share(hits: np.ndarray, groups: np.ndarray) -> Estimate | None:
    return (float(hits.mean()), mean_interval(hits.mean(axis=0), groups)) if hits.size else None


def _least_ratio(above: Estimate, below: Estimate) -> float:
    """Return the lower limit of a ratio of two rates, from their own limits (Donner and Zou's MOVER)."""
    (top, (low, _)), (bottom, (_, high)) = above, below
    reach = low * (2 * top - low)
    root = math.sqrt(max((top * bottom) ** 2 - reach * high * (2 * bottom - high), 0))
    return reach / (top * bottom + root) if reach else 0.0
