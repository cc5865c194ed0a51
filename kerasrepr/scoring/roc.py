"""The ROC curve of a class against the rest, and the area under it."""

import math
from collections.abc import Sequence

import numpy as np

from kerasrepr.scoring.intervals import Interval, balanced_size, grouped_wilson
from kerasrepr.scoring.predictions import Predictions


def judged_classes(classes: int) -> list[int]:
    """Return the classes that are set against the rest. Of two, that is the second alone."""
    return [1] if classes == 2 else list(range(classes))


def curves(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates at each distinct score, under each row of weights."""
    order = np.argsort(-scores)
    ends = np.r_[np.diff(scores[order]) != 0, True]

    def rate(members: np.ndarray) -> np.ndarray:
        reached = np.pad((weights * members)[:, order].cumsum(axis=1)[:, ends], ((0, 0), (1, 0)))
        return reached / reached[:, -1:]

    return rate(~truth), rate(truth)


def mean_curves(answers: Predictions, names: Sequence[str], judged: Sequence[int]) -> dict[str, list[float]]:
    """Return each class's sensitivity at 201 even false-positive rates, averaged over the repeats."""
    found, ones = {}, np.ones((1, len(answers.labels)))
    for label in judged:
        if 0 < (truth := answers.labels == label).mean() < 1:
            each = [curves(chances[:, label], truth, ones) for chances in answers.probabilities]
            even = [np.interp(np.linspace(0, 1, 201), false[0], true[0]) for false, true in each]
            found[names[label]] = np.mean(even, axis=0).round(4).tolist()
    return found


def area(answers: Predictions, judged: Sequence[int]) -> tuple[float, Interval] | None:
    """Return the mean AUC of these classes with its interval, or None if one has no images, or all."""
    truths = [answers.labels == label for label in judged]
    sides = np.array([[len(np.unique(answers.groups[side])) for side in (own, ~own)] for own in truths])
    if not sides.all():
        return None
    auc, variance = area_and_variance(answers, judged)
    count = min(len(np.unique(answers.groups)), balanced_size(sides[0] if len(judged) == 1 else sides[:, 0]))
    # Hanley and McNeil's variance near an AUC of 1. One mistake lowers two classes' curves.
    cautious = 4 / (1 / sides).sum(axis=1).mean() * max(1, len(judged) / 2)
    if sides.min() == 1:  # nothing shows how that class varies
        return auc, grouped_wilson(auc, 0, count, cautious, (1, count))
    return auc, grouped_wilson(auc, variance, count, cautious, (1, math.inf))


def area_and_variance(answers: Predictions, judged: Sequence[int]) -> tuple[float, float]:
    """The variance is DeLong's, with the images' influences summed within each group, after Obuchowski."""
    areas, influence = [], np.zeros(len(answers.labels))
    for label in judged:
        truth = answers.labels == label
        placed = np.mean([_placements(chances[:, label], truth) for chances in answers.probabilities], axis=0)
        areas.append(placed[truth].mean())
        for side in (truth, ~truth):
            groups = len(np.unique(answers.groups[side]))
            influence[side] += (
                (placed[side] - areas[-1]) / side.sum() * math.sqrt(groups / max(groups - 1, 1))
            )
    return float(np.mean(areas)), float(np.square(np.bincount(answers.groups, influence / len(judged))).sum())


def _placements(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the share of the other side that each image is rightly ordered against. A tie counts half."""

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / 2 / len(others)

    placed = np.empty(len(scores))
    placed[truth] = share_below(scores[truth], scores[~truth])
    placed[~truth] = 1 - share_below(scores[~truth], scores[truth])
    return placed
