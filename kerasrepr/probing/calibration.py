"""What the study's classifiers share: from scores to calibrated probabilities and a decision.

Every classifier produces *balanced logits*, which treat the classes as equally common. Their largest is
the decision that gives the best balanced accuracy. It comes from a smooth fit to all out-of-fold scores,
so it varies far less than a threshold searched for on the ROC curve of 40 positives.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kerasrepr.errors import InputError
from kerasrepr.scoring.predictions import balancing

LEAST_SLOPE = 0.01
"""Scores with no skill give nearly flat probabilities, but keep their order."""


def priors(labels: np.ndarray) -> np.ndarray:
    """Return the class shares that probabilities are calibrated for.

    With two classes these are the training shares, and the positive share is the threshold. More classes
    have no threshold to make up for a rare one, so they count as equally common.
    """
    counts = np.bincount(labels)
    return counts / len(labels) if len(counts) == 2 else np.full(len(counts), 1 / len(counts))


def probabilities(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Turn balanced logits into probabilities for classes with these `priors`."""
    return softmax(logits + np.log(shares), axis=1)


def calibrate(scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the slope and the class offsets that turn out-of-fold scores into balanced logits.

    This is Platt's scaling for any number of classes, with his softened targets, which keep the slope
    finite when the scores separate the classes.
    """
    classes = scores.shape[1]
    spread = scores.std(axis=0).mean() + 1e-6
    doubt = 1 / (np.bincount(labels)[labels, None] + 2)
    targets = np.where(labels[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))
    weights, scaled = balancing(labels)[:, None] / len(labels), scores / spread

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(point[0] * scaled + point[1:], axis=1)
        errors = weights * (np.exp(logs) - targets)
        return -(weights * targets * logs).sum(), np.r_[(errors * scaled).sum(), errors.sum(axis=0)]

    bounds = [(LEAST_SLOPE, None)] + [(None, None)] * classes
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[0] / spread, best[1:]


class BalancedClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that tunes itself in grouped inner folds and decides for balanced accuracy.

    Attributes:
        classes_: The labels seen in `fit`. Of two, the second is the positive one.
        priors_: The class shares that `predict_proba` is calibrated for. With two classes, `predict`
            answers the second when its probability exceeds `priors_[1]`.
    """

    def _fit(self, X: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        raise NotImplementedError

    def _logits(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to features and labels. Samples of one group are never split between inner folds."""
        features, targets = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("A classifier needs at least two classes, and y holds one class.")
        owners = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
        if len(owners) != len(labels):
            raise InputError(f"There are {len(labels)} samples but {len(owners)} entries in groups.")
        self.priors_ = priors(labels)
        self._fit(features, labels, owners)
        return self

    def logits(self, X: ArrayLike) -> np.ndarray:
        """Return the balanced logits, (samples, classes)."""
        check_is_fitted(self)
        return self._logits(validate_data(self, X, reset=False, dtype=[np.float64, np.float32]))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        logits = self.logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return probabilities(self.logits(X), self.priors_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        decided = self.logits(X).argmax(axis=1)
        return self.classes_[decided]


def split_columns(X: np.ndarray, widths: Any) -> list[np.ndarray]:
    """Cut the columns into consecutive blocks of these widths. With None they are one block."""
    if widths is None:
        return [X]
    if sum(widths) != X.shape[1]:
        raise InputError(f"The widths add up to {sum(widths)}, but X has {X.shape[1]} columns.")
    return np.split(X, np.cumsum(widths)[:-1], axis=1)
