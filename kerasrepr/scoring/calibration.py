"""Whether the probabilities can be taken at their word, and what acting on them is worth."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from kerasrepr.scoring.intervals import student
from kerasrepr.scoring.predictions import Predictions, balancing

BINS = 10
THRESHOLDS = np.arange(1, 100) / 100

SUREST = 1e-7
"""A probability is kept this far from 0 and 1, which is about what float32 can tell from 1."""


def _claims(answers: Predictions, positive: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return what was stated, whether it was true, and its weight, each as (repeats, images).

    That is the positive class's probability or, among more classes of equal weight, the top one's.
    """
    labels, chances = answers.labels, answers.probabilities
    if chances.shape[-1] == 2:
        parts = chances[..., positive], labels == positive, np.ones(len(labels))
    else:
        parts = chances.max(axis=-1), chances.argmax(axis=-1) == labels, balancing(labels)
    stated, true, weights = np.broadcast_arrays(*parts)
    return stated.astype(float), true, weights


def reliability(answers: Predictions, positive: int = 1) -> dict[str, Any]:
    """Return the Brier score, and each bin's stated probability, true share and share of the images."""
    stated, true, weights = map(np.ravel, _claims(answers, positive))
    bins = np.minimum(stated * BINS, BINS - 1).astype(int)
    mass, said, seen = (np.bincount(bins, weights * part) for part in (1, stated, true))
    points = np.stack([said, seen], axis=1)[mass > 0] / mass[mass > 0, None]
    return {
        "brier": float(np.average((stated - true) ** 2, weights=weights)),
        "calibration_error": float(np.abs(said - seen).sum() / mass.sum()),
        "reliability": np.column_stack([points, mass[mass > 0] / mass.sum()]).round(4).tolist(),
    }


def calibration_line(answers: Predictions, positive: int = 1) -> dict[str, Any]:
    """Return Cox's slope and intercept, which are 1 and 0 where the probabilities are right.

    The slope is that of a logistic regression of the truth on the stated log odds. The intercept is fitted
    with the slope held at 1. Either is None where it has no finite value, as when no image is misranked.
    """
    stated, true, weights = _claims(answers, positive)
    odds = logit(stated.clip(SUREST, 1 - SUREST))
    found: dict[str, Any] = {
        "slope": None,
        "intercept": None,
        "intervals": {"slope": None, "intercept": None},
    }
    if (groups := len(np.unique(answers.groups))) < 2 or not all(0 < own.mean() < 1 for own in true):
        return found
    ones = np.ones((*odds.shape, 1))
    models = {"intercept": (ones, odds)}
    if all(x[y].min() < x[~y].max() and x[~y].min() < x[y].max() for x, y in zip(odds, true, strict=True)):
        models["slope"] = np.dstack([ones, odds]), np.zeros(odds.shape)
    for key, (design, offset) in models.items():
        fits = list(map(_logistic, design, offset, true, weights))
        value, influence, plain = (np.mean(part, axis=0) for part in zip(*fits, strict=True))
        # The groups' own variation counts only where it is the larger: a few mistakes show too little of it.
        grouped = np.square(np.bincount(answers.groups, influence)).sum() * groups / (groups - 1)
        reach = student(groups) * np.sqrt(max(grouped, plain))
        found[key], found["intervals"][key] = float(value), [float(value - reach), float(value + reach)]
    return found


def _logistic(
    design: np.ndarray, offset: np.ndarray, true: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray, float]:
    """Return the last coefficient, each image's influence on it, and its variance if the model holds."""

    def loss(point: np.ndarray) -> float:
        logits = design @ point + offset
        return float(weights @ (np.logaddexp(0, logits) - true * logits))

    point = np.zeros(design.shape[1])
    for _ in range(100):  # Newton's method, with the step halved until it helps
        fitted = expit(design @ point + offset)
        noise = fitted * (1 - fitted)
        levers = weights[:, None] * design @ np.linalg.pinv(design.T * weights * noise @ design)
        step, before = (true - fitted) @ levers, loss(point)
        while np.abs(step).max() > 1e-7 and loss(point + step) > before:
            step /= 2
        if np.abs(step).max() <= 1e-7:
            break
        point += step
    return point[-1], levers[:, -1] * (true - fitted), levers[:, -1] ** 2 @ noise


def decision_curve(answers: Predictions, positive: int = 1) -> dict[str, list[float]] | None:
    """Return Vickers and Elkin's net benefit of acting on the model, and on everyone, at each threshold."""
    truth = answers.labels == positive
    if not 0 < truth.mean() < 1:
        return None
    chances, harm = answers.probabilities[..., positive], THRESHOLDS / (1 - THRESHOLDS)
    found, alarmed = (
        (part.size - np.sort(part, axis=None).searchsorted(THRESHOLDS)) / chances.size
        for part in (chances[:, truth], chances[:, ~truth])
    )
    return {
        "thresholds": THRESHOLDS.tolist(),
        "model": (found - harm * alarmed).round(5).tolist(),
        "everyone": (truth.mean() - harm * (1 - truth.mean())).round(5).tolist(),
    }
