"""The scores of a diagnostic test: sensitivity, specificity, AUC, predictive values and calibration.

A score is computed from each repeat's pooled predictions, then averaged over the repeats. With two classes,
1 is the positive one. With more, rates are means of each class against the rest. `rates` takes a weight per
image, so that one code path gives the score, each fold's and each resample's.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerasrepr.scoring import roc
from kerasrepr.scoring.calibration import reliability
from kerasrepr.scoring.classes import precision
from kerasrepr.scoring.intervals import Interval, balanced_size, grouped_wilson, mean_interval
from kerasrepr.scoring.predictions import Predictions, groups_per_class
from kerasrepr.scoring.resampling import percentiles, resamples

RATES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "f1", "auc")
COMPARED = ("balanced_accuracy", "auc")

_Resampled = tuple[dict[str, float], dict[str, np.ndarray]]
"""Every rate, and its value in each resample."""


def summaries(
    methods: Mapping[str, Predictions],
    folds: np.ndarray | None = None,
    specificity: float = 0.9,
    prevalence: float | None = None,
) -> dict[str, dict[str, Any]]:
    """Return each method's scores, intervals, fold spread and difference from the first method.

    Args:
        methods: Their answers for the same images. All get the same resamples, so they pair up.
        folds: Each image's test fold, (repeats, images).
        specificity: Where on the ROC curve `sensitivity_at_specificity` is read.
        prevalence: For the predictive values. By default that of the images.
    """
    found, first = {}, None
    for name, answers in methods.items():
        scores, drawn = _resampled(answers, specificity, prevalence)
        summary: dict[str, Any] = {key: _number(rate) for key, rate in scores.items()}
        summary["intervals"] = {
            key: list(_interval(answers, key, float(rate), drawn[key], prevalence))
            if np.isfinite(rate)
            else None
            for key, rate in scores.items()
        }
        if folds is not None:
            summary["fold_spread"] = _spread(answers, folds)
        if first:
            summary["minus_auto"] = _minus((scores, drawn), first, _independent(answers))
        first = first or (scores, drawn)
        found[name] = {**summary, **reliability(answers), "confusion": _confusion(answers)}
    return found


def differences(answers: Predictions, baseline: Predictions) -> dict[str, dict[str, Any]]:
    """Return by how much `answers` beat `baseline` on the same images, in each of `COMPARED`."""
    return _minus(_resampled(answers), _resampled(baseline), _independent(answers))


def rates(
    answers: Predictions, weights: np.ndarray, specificity: float = 0.9, prevalence: float | None = None
) -> dict[str, np.ndarray]:
    """Return every rate under each row of `weights`, averaged over the repeats. Undefined is NaN."""
    classes = np.arange(answers.probabilities.shape[-1])
    truth, total = answers.labels[:, None] == classes, weights.sum(axis=1, keepdims=True)
    judged, actual = roc.judged_classes(len(classes)), weights @ truth

    def of_repeat(decided: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        called = decided[:, None] == classes
        claimed, hits = weights @ called, weights @ (truth & called)
        recall, rejected = hits / actual, 1 - (claimed - hits) / (total - actual)
        curves = [roc.curves(chances[:, index], truth[:, index], weights) for index in judged]
        own = {
            "accuracy": hits.sum(axis=1) / total[:, 0],
            "balanced_accuracy": recall.mean(axis=1),
            "sensitivity": recall[:, judged].mean(axis=1),
            "specificity": rejected[:, judged].mean(axis=1),
            "f1": (2 * recall * actual / (actual + claimed))[:, judged].mean(axis=1),
            "auc": np.mean([np.trapezoid(true, false, axis=1) for false, true in curves], axis=0),
            "sensitivity_at_specificity": np.mean(
                [_sensitivity_at(specificity, *curve) for curve in curves], axis=0
            ),
        }
        if len(classes) == 2:
            ill = answers.labels.mean() if prevalence is None else prevalence
            found, cleared = ill * recall[:, 1], (1 - ill) * recall[:, 0]
            own["ppv"] = found / (found + (1 - ill) * (1 - recall[:, 0]))
            own["npv"] = cleared / (cleared + ill * (1 - recall[:, 1]))
        return own

    with np.errstate(invalid="ignore", divide="ignore"):
        repeats = list(map(of_repeat, answers.decided, answers.probabilities))
    return {key: np.mean([repeat[key] for repeat in repeats], axis=0) for key in repeats[0]}


def _resampled(answers: Predictions, specificity: float = 0.9, prevalence: float | None = None) -> _Resampled:
    whole = rates(answers, np.ones((1, len(answers.labels))), specificity, prevalence)
    parts = [rates(answers, weights, specificity, prevalence) for weights in resamples(answers.groups)]
    drawn = {key: np.concatenate([part[key] for part in parts]) for key in whole}
    return {key: rate[0] for key, rate in whole.items()}, drawn


def _minus(one: _Resampled, other: _Resampled, groups: float) -> dict[str, dict[str, Any]]:
    return {
        key: {
            "difference": _number(one[0][key] - other[0][key]),
            "interval": percentiles(one[1][key] - other[1][key], groups),
        }
        for key in COMPARED
    }


def _independent(answers: Predictions) -> float:
    """Return how many groups a score rests on, if it weighs the classes equally."""
    return min(
        len(np.unique(answers.groups)), balanced_size(groups_per_class(answers.labels, answers.groups))
    )


def _interval(
    answers: Predictions, key: str, rate: float, drawn: np.ndarray, prevalence: float | None
) -> Interval:
    """The AUC and a share of right decisions have a formula. Any other rate's variance is `drawn`'s."""
    labels, groups, classes = answers.labels, answers.groups, answers.probabilities.shape[-1]
    if key == "auc" and (found := roc.area(answers, roc.judged_classes(classes))):
        return found[1]
    if key == "ppv" and (found := precision(answers, 1, prevalence)):
        return found[1]
    if key == "npv" and (found := precision(answers, 0, prevalence and 1 - prevalence)):
        return found[1]
    if key == "accuracy":
        return mean_interval(answers.right, groups)
    if classes == 2 and key in ("sensitivity", "specificity"):
        own = labels == (key == "sensitivity")
        return mean_interval(answers.right[own], groups[own])
    if key in ("balanced_accuracy", "sensitivity"):
        return mean_interval(answers.right, groups, labels)
    sizes, count = groups_per_class(answers.labels, answers.groups), _independent(answers)
    cautious = sizes.min() if classes == 2 else count
    if sizes.min() == 1:  # no resample shows how that class varies
        return grouped_wilson(rate, 0, count, cautious, (1, count))
    variance = float(np.nanvar(drawn)) * count / (count - 1)
    return grouped_wilson(rate, variance, count, cautious, (1, math.inf))


def _spread(answers: Predictions, folds: np.ndarray) -> dict[str, float | None]:
    """Return each rate's standard deviation over the test folds."""
    each = []
    for repeat, assigned in enumerate(folds):
        one = replace(answers, ranked=answers.ranked[[repeat]], probabilities=answers.probabilities[[repeat]])
        each.append(rates(one, (assigned == np.unique(assigned)[:, None]).astype(float)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return {key: _number(np.nanstd([own[key] for own in each], ddof=1)) for key in RATES}


def _confusion(answers: Predictions) -> list[list[float]]:
    """Return the counts by true and decided class, averaged over the repeats."""
    classes = answers.probabilities.shape[-1]
    counts = np.bincount((answers.labels * classes + answers.decided).ravel(), minlength=classes**2)
    return (counts.reshape(classes, classes) / len(answers.decided)).tolist()


def _sensitivity_at(specificity: float, false: np.ndarray, true: np.ndarray) -> np.ndarray:
    best = (true * (false <= 1 - specificity + 1e-9)).max(axis=1)
    return np.where(np.isnan(false[:, -1]), np.nan, best)


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
