"""Scores of repeated cross-validation, with intervals that resample whole groups.

A score is computed from each repeat's pooled predictions, then averaged over the repeats. Every function
takes a weight per image, so that one code path gives the score, each fold's and each resample's.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from kerasrepr.transfer.calibration import balancing

RESAMPLES = 1000
RATES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "f1", "auc")
COMPARED = ("balanced_accuracy", "auc")
BINS = 10


@dataclass(frozen=True)
class Predictions:
    """One method's answers: `decided` is (repeats, images), `probabilities` (repeats, images, classes)."""

    decided: np.ndarray
    probabilities: np.ndarray

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.decided[:, rows], self.probabilities[:, rows])


@dataclass(frozen=True)
class Scorer:
    """Scores predictions for one set of images. All methods get the same resamples, so they pair up.

    Attributes:
        labels: With two classes, 1 is the positive one. With more, rates are averaged over the classes.
        groups: What the intervals resample.
        specificity: Where on the ROC curve `sensitivity_at_specificity` is read.
        prevalence: For the predictive values. By default that of the images.
    """

    labels: np.ndarray
    groups: np.ndarray
    specificity: float = 0.9
    prevalence: float | None = None

    def summaries(
        self, methods: Mapping[str, Predictions], folds: np.ndarray | None = None
    ) -> dict[str, dict[str, Any]]:
        """Return each method's scores, intervals, fold spread and difference from the first method."""
        summaries, first = {}, None
        for name, answers in methods.items():
            scores = self.rates(answers, np.ones((1, len(self.labels))))
            parts = [self.rates(answers, weights) for weights in self._resamples()]
            drawn = {key: np.concatenate([part[key] for part in parts]) for key in scores}
            summary: dict[str, Any] = {key: _number(value[0]) for key, value in scores.items()}
            classes = answers.probabilities.shape[-1]
            summary["intervals"] = {key: self._interval(key, drawn[key], classes) for key in drawn}
            if folds is not None:
                summary["fold_spread"] = self._spread(answers, folds)
            if first:
                summary["minus_auto"] = {
                    key: {
                        "difference": _number(scores[key][0] - first[0][key][0]),
                        "interval": _percentiles(drawn[key] - first[1][key]),
                    }
                    for key in COMPARED
                }
            first = first or (scores, drawn)
            summaries[name] = {**summary, **self._calibration(answers), "confusion": self._confusion(answers)}
        return summaries

    def rates(self, answers: Predictions, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Return every rate under each row of `weights`, averaged over the repeats. Undefined is NaN."""
        with np.errstate(invalid="ignore", divide="ignore"):
            repeats = [
                self._one_repeat(decided, chances, weights)
                for decided, chances in zip(answers.decided, answers.probabilities, strict=True)
            ]
        return {key: np.mean([repeat[key] for repeat in repeats], axis=0) for key in repeats[0]}

    def _one_repeat(
        self, decided: np.ndarray, chances: np.ndarray, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        classes = np.arange(chances.shape[1])
        truth, called = self.labels[:, None] == classes, decided[:, None] == classes
        total = weights.sum(axis=1, keepdims=True)
        actual, claimed, hits = weights @ truth, weights @ called, weights @ (truth & called)
        recall, rejected = hits / actual, 1 - (claimed - hits) / (total - actual)
        judged = classes[1:] if len(classes) == 2 else classes
        curves = [_roc(chances[:, index], truth[:, index], weights) for index in judged]
        rates = {
            "accuracy": hits.sum(axis=1) / total[:, 0],
            "balanced_accuracy": recall.mean(axis=1),
            "sensitivity": recall[:, judged].mean(axis=1),
            "specificity": rejected[:, judged].mean(axis=1),
            "f1": (2 * recall * actual / (actual + claimed))[:, judged].mean(axis=1),
            "auc": np.mean([np.trapezoid(true, false, axis=1) for false, true in curves], axis=0),
            "sensitivity_at_specificity": np.mean(
                [_sensitivity_at(self.specificity, *curve) for curve in curves], axis=0
            ),
        }
        if len(classes) == 2:
            ill = self.labels.mean() if self.prevalence is None else self.prevalence
            found, cleared = ill * recall[:, 1], (1 - ill) * recall[:, 0]
            rates["ppv"] = found / (found + (1 - ill) - cleared)
            rates["npv"] = cleared / (cleared + ill - found)
        return rates

    def _resamples(self) -> Iterator[np.ndarray]:
        """Yield how often each image is drawn, a few resamples at a time."""
        owners = np.unique(self.groups, return_inverse=True)[1]
        count, rng = owners.max() + 1, np.random.default_rng(0)
        for _ in range(RESAMPLES // 100):
            yield rng.multinomial(count, np.full(count, 1 / count), size=100)[:, owners].astype(float)

    def _interval(self, key: str, drawn: np.ndarray, classes: int) -> list[float] | None:
        interval = _percentiles(drawn)
        if not interval or (interval[0] < 1 - 1e-9 and interval[1] > 1e-9):
            return interval
        # No resample can hold an error, or a hit, that the sample lacks. Use the exact bound for none.
        sizes = [len(np.unique(self.groups[self.labels == label])) for label in np.unique(self.labels)]
        trials = {"accuracy": len(np.unique(self.groups))}
        if classes == 2:
            trials |= {"specificity": sizes[0], "sensitivity": sizes[-1]}
        bound = 0.025 ** (1 / trials.get(key, min(sizes)))
        return [bound, 1.0] if interval[0] > 0.5 else [0.0, 1 - bound]

    def _spread(self, answers: Predictions, folds: np.ndarray) -> dict[str, float | None]:
        """Return each rate's standard deviation over the test folds."""
        each = []
        for repeat, assigned in enumerate(folds):
            one = Predictions(answers.decided[[repeat]], answers.probabilities[[repeat]])
            each.append(self.rates(one, (assigned == np.unique(assigned)[:, None]).astype(float)))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return {key: _number(np.nanstd([rates[key] for rates in each], ddof=1)) for key in RATES}

    def _confusion(self, answers: Predictions) -> list[list[float]]:
        """Return the counts by true and decided class, averaged over the repeats."""
        classes = answers.probabilities.shape[-1]
        counts = np.bincount((self.labels * classes + answers.decided).ravel(), minlength=classes**2)
        return (counts.reshape(classes, classes) / len(answers.decided)).tolist()

    def _calibration(self, answers: Predictions) -> dict[str, Any]:
        """Judge the positive class's probability or, among more classes of equal weight, the top one's."""
        if answers.probabilities.shape[-1] == 2:
            stated, true, weights = answers.probabilities[..., 1], self.labels == 1, np.ones(len(self.labels))
        else:
            stated, true = answers.probabilities.max(axis=-1), answers.decided == self.labels
            weights = balancing(self.labels)
        stated, true, weights = (part.ravel() for part in np.broadcast_arrays(stated, true, weights))
        bins = np.minimum(stated * BINS, BINS - 1).astype(int)
        mass, said, seen = (np.bincount(bins, weights * part) for part in (1, stated, true))
        points = np.stack([said, seen], axis=1)[mass > 0] / mass[mass > 0, None]
        return {
            "brier": float(np.average((stated - true) ** 2, weights=weights)),
            "calibration_error": float(np.abs(said - seen).sum() / mass.sum()),
            "reliability": np.column_stack([points, mass[mass > 0] / mass.sum()]).round(4).tolist(),
        }


def mean_roc(chances: np.ndarray, truth: np.ndarray) -> list[float]:
    """Return the sensitivity at 201 even false-positive rates, averaged over (repeats, images) scores."""
    curves = [roc_curve(truth, repeat)[:2] for repeat in chances]
    return np.mean([np.interp(np.linspace(0, 1, 201), *curve) for curve in curves], axis=0).round(4).tolist()


def _roc(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates at each distinct score, under each row of weights."""
    order = np.argsort(-scores)
    ends = np.r_[np.diff(scores[order]) != 0, True]

    def rate(members: np.ndarray) -> np.ndarray:
        reached = np.pad((weights * members)[:, order].cumsum(axis=1)[:, ends], ((0, 0), (1, 0)))
        return reached / reached[:, -1:]

    return rate(~truth), rate(truth)


def _sensitivity_at(specificity: float, false: np.ndarray, true: np.ndarray) -> np.ndarray:
    best = (true * (false <= 1 - specificity + 1e-9)).max(axis=1)
    return np.where(np.isnan(false[:, -1]), np.nan, best)


def _percentiles(drawn: np.ndarray) -> list[float] | None:
    defined = drawn[np.isfinite(drawn)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else None


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
