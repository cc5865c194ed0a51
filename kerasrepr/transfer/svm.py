"""The chapter's classifier: features scaled to one range, into an RBF SVM tuned by cross-validation."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import _libsvm
from sklearn.utils.class_weight import compute_sample_weight

from kerasrepr.errors import InputError
from kerasrepr.probing.calibration import BalancedClassifier, calibrate, split_columns

COSTS = tuple(4.0**power for power in range(-1, 6))
GAMMAS = tuple(4.0**power for power in range(-4, 2))

FEW = 10
"""With fewer samples in a class, leaving one out can move an SVM's bias by more than its margins spread."""


class TunedSVM(BalancedClassifier):
    """Min-max scaling and a class-balanced RBF SVM, with the cost and width that give the best inner AUC.

    The whole grid and all inner folds share one distance matrix.

    Args:
        costs: The values of C, in rising order.
        gammas: In units of one over the mean squared distance between training samples.
        inner_folds: Fewer are used when a class has fewer groups.

    Attributes:
        cost_, gamma_: What was chosen, as `SVC` would take them.
        score_: The AUC of its out-of-fold scores, averaged over the classes.
        held_out_: Those scores, as balanced logits.

    Example:
        >>> X = np.random.default_rng(0).normal(size=(60, 2))
        >>> TunedSVM().fit(X, np.hypot(*X.T) > 1).predict([[0, 0], [2, 0]]).tolist()
        [False, True]
    """

    def __init__(
        self, costs: Sequence[float] = COSTS, gammas: Sequence[float] = GAMMAS, inner_folds: int = 5
    ) -> None:
        self.costs = costs
        self.gammas = gammas
        self.inner_folds = inner_folds

    def _fit(self, X: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        self.low_, span = X.min(axis=0), np.ptp(X, axis=0)
        self.span_ = np.where(span > 0, span, 1)
        self.samples_ = (X - self.low_) / self.span_
        distances = euclidean_distances(self.samples_, squared=True).astype(np.float64)
        gammas = np.asarray(self.gammas) / (distances.mean() or 1)
        folds = inner_folds(labels, groups, self.inner_folds)
        solve = _solve_centred if np.bincount(labels).min() < FEW else solve_path

        scores = np.empty((len(gammas), len(self.costs), len(X), len(self.classes_)))
        for fold in np.unique(folds):
            train, test = folds != fold, folds == fold
            among, towards = distances[np.ix_(train, train)], distances[np.ix_(test, train)]
            for row, gamma in enumerate(gammas):
                duals, biases = solve(np.exp(-gamma * among), labels[train], self.costs)
                scores[row][:, test] = _class_scores(np.exp(-gamma * towards) @ duals + biases[:, None])

        aucs = _mean_auc(scores, labels)
        row, column = divmod(int(aucs.argmax()), len(self.costs))  # a tie goes to the smoothest
        self.gamma_, self.cost_, self.score_ = gammas[row], self.costs[column], aucs[row, column]
        (self.duals_,), (self.biases_,) = solve(np.exp(-self.gamma_ * distances), labels, [self.cost_])
        self.slope_, self.offsets_ = calibrate(scores[row, column], labels)
        self.held_out_ = self.slope_ * scores[row, column] + self.offsets_

    def _logits(self, X: np.ndarray) -> np.ndarray:
        distances = euclidean_distances((X - self.low_) / self.span_, self.samples_, squared=True)
        margins = np.exp(-self.gamma_ * distances.astype(np.float64)) @ self.duals_ + self.biases_
        return self.slope_ * _class_scores(margins) + self.offsets_


class ClassifierFusion(BalancedClassifier):
    """Two layers: a `TunedSVM` for each feature set, then logistic regression on their out-of-fold scores.

    Args:
        widths: How many consecutive columns each feature set has.
    """

    def __init__(self, widths: Sequence[int] | None = None) -> None:
        self.widths = widths

    def _fit(self, X: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        self.first_ = [TunedSVM().fit(part, labels, groups) for part in split_columns(X, self.widths)]
        self.second_ = second_layer(self.first_, labels)

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return fused_logits(self.first_, self.second_, split_columns(X, self.widths))


def second_layer(first: Sequence[TunedSVM], labels: np.ndarray) -> LogisticRegression:
    """Fit the classifier that combines fitted SVMs. It sees only scores of samples that they had not seen."""
    scores = np.hstack([svm.held_out_ for svm in first])
    # A tenth of the weight is ten times the penalty, which scikit-learn's releases set by different names.
    weights = 0.1 * compute_sample_weight("balanced", labels)
    return LogisticRegression(max_iter=1000).fit(scores, labels, sample_weight=weights)


def fused_logits(
    first: Sequence[TunedSVM], second: LogisticRegression, parts: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the balanced logits of both layers, given the features of each SVM."""
    scores = np.hstack([svm.logits(part) for svm, part in zip(first, parts, strict=True)])
    logits = second.decision_function(scores)
    return logits if logits.ndim == 2 else np.stack([-logits, logits], axis=1) / 2


def inner_folds(labels: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Deal whole groups to folds, class by class, so that no fold holds all of a class."""
    folds = np.full(groups.max() + 1, -1)
    for label in np.argsort(np.bincount(labels), kind="stable"):
        members = np.unique(groups[labels == label])
        undealt = members[folds[members] < 0]
        taken = np.bincount(folds[np.setdiff1d(members, undealt)], minlength=count)
        folds[undealt] = np.resize(np.argsort(taken, kind="stable"), len(undealt))
        if len(np.unique(folds[members])) < 2:
            raise InputError("A class has too few samples or groups to tune on. Add more, or use more folds.")
    return folds[groups]


def solve_path(
    kernel: np.ndarray, labels: np.ndarray, costs: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit one SVM for each cost and pair of classes. A positive margin speaks for the pair's second class.

    Returns:
        The signed dual coefficients, (costs, samples, pairs), and the biases, (costs, pairs).
    """
    counts = np.bincount(labels)
    weights, pairs = len(labels) / len(counts) / counts, list(combinations(range(len(counts)), 2))
    duals, biases = np.zeros((len(costs), len(labels), len(pairs))), np.zeros((len(costs), len(pairs)))
    _libsvm.set_verbosity_wrap(0)
    for column, pair in enumerate(pairs):
        rows = np.flatnonzero((labels == pair[0]) | (labels == pair[1]))
        gram = kernel if len(pairs) == 1 else kernel[np.ix_(rows, rows)]
        sides, side_weights = (labels[rows] == pair[1]).astype(np.float64), weights[list(pair)]
        for step, cost in enumerate(costs):
            # The solver behind SVC, whose checks take many times as long as a fit of this size.
            fit = _libsvm.fit(gram, sides, kernel="precomputed", C=cost, class_weight=side_weights)
            support, dual, bias = rows[fit[0]], fit[3][0], fit[4][0]
            duals[step:, :, column] = 0
            duals[step:, support, column], biases[step:, column] = -dual, -bias
            if (np.abs(dual) < cost * weights[labels[support]]).all():
                break  # no sample is at its bound, so every higher cost has this same solution
    return duals, biases


def _solve_centred(
    kernel: np.ndarray, labels: np.ndarray, costs: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """As `solve_path`, with each pair's mean margins at -1 and 1, so that all fits share one calibration."""
    duals, _ = solve_path(kernel, labels, costs)
    members = labels == np.arange(labels.max() + 1)[:, None]
    means = members / members.sum(axis=1, keepdims=True) @ kernel @ duals  # (costs, classes, pairs)
    low, high = (means[:, side, np.arange(len(side))] for side in np.triu_indices(len(members), 1))
    half = np.maximum((high - low) / 2, 1e-9)
    return duals / half[:, None], -(low + high) / 2 / half


def _class_scores(margins: np.ndarray) -> np.ndarray:
    """Score each class by its worst margin against another, given (..., pairs)."""
    classes = round((1 + np.sqrt(1 + 8 * margins.shape[-1])) / 2)
    scores = np.full((*margins.shape[:-1], classes), np.inf)
    for column, (first, second) in enumerate(combinations(range(classes), 2)):
        scores[..., first] = np.minimum(scores[..., first], -margins[..., column])
        scores[..., second] = np.minimum(scores[..., second], margins[..., column])
    return scores


def _mean_auc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean one-against-rest AUC of scores of shape (..., samples, classes)."""
    members = labels[:, None] == np.arange(scores.shape[-1])
    inside = members.sum(axis=0)
    wins = (rankdata(scores, axis=-2) * members).sum(axis=-2) - inside * (inside + 1) / 2
    return (wins / (inside * (len(labels) - inside))).mean(axis=-1)
