"""Class-balanced ridge regression, with every penalty and every left-out group from one decomposition."""

from dataclasses import dataclass, replace

import numpy as np

from kerasrepr.scoring.predictions import balancing

PENALTIES = np.logspace(-2, 2, 9)
"""In units of a sample's mean squared distance from the centre."""

MOST_AXES = 2048
"""With more samples and more features than this, the fit keeps to the span of this many samples."""


@dataclass(frozen=True)
class Ridge:
    """A linear map from features to one score per class.

    Attributes:
        held_out: Each training sample's scores from a fit without its group.
        error: Their class-balanced mean squared error.
    """

    coef: np.ndarray
    intercept: np.ndarray
    penalty: float
    held_out: np.ndarray
    error: float


def class_targets(labels: np.ndarray) -> np.ndarray:
    """Return one-hot rows, less their class-balanced mean."""
    classes = labels.max() + 1
    return np.eye(classes)[labels] - 1 / classes


def fit_ridge(X: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Ridge:
    """Fit with the penalty whose leave-one-group-out error is least."""
    if min(X.shape) > MOST_AXES:  # the exact fit's time grows with the cube of the lesser number
        spread = np.linspace(0, len(X) - 1, MOST_AXES).astype(int)
        span = np.linalg.qr((X[spread] - X.mean(axis=0)).T).Q
        ridge = fit_ridge(X @ span, labels, groups)
        return replace(ridge, coef=span @ ridge.coef)
    weights = balancing(labels)
    roots = np.sqrt(weights)[:, None]
    centre = weights @ X / len(X)
    rows, targets = X - centre, class_targets(labels) * roots
    rows *= roots
    energies, basis = _principal_axes(rows)
    projected, unit, blocks = basis.T @ targets, energies.sum() / len(X), _by_size(groups)
    # The intercept is one more axis, which is never shrunk.
    axes = np.hstack([basis, roots / np.sqrt(len(X))])
    trials = []
    for penalty in PENALTIES * (unit or 1):
        kept = energies / (energies + penalty)
        residuals = targets - basis @ (kept[:, None] * projected)
        for block in blocks:
            residuals[block] = _without_group(axes[block] * np.sqrt(np.r_[kept, 1]), residuals[block])
        trials.append((float((residuals**2).sum() / len(X)), penalty, residuals))
    error, penalty, residuals = min(trials, key=lambda trial: trial[0])
    coef = rows.T @ (basis @ (projected / (energies + penalty)[:, None]))
    return Ridge(coef, -centre @ coef, penalty, (targets - residuals) / roots, error)


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared singular values and left singular vectors, from the smaller Gram matrix."""
    wide = len(rows) <= rows.shape[1]
    energies, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    real = energies > max(energies[-1] * 1e-10, 1e-20)
    energies, vectors = energies[real], vectors[:, real]
    return energies, vectors if wide else rows @ (vectors / np.sqrt(energies))


def _by_size(groups: np.ndarray) -> list[np.ndarray]:
    """Return the members of the groups, as (groups, size) arrays of about 2,000 entries at most."""
    sizes = np.bincount(groups)[groups]
    order = np.lexsort((groups, sizes))
    whole = [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
    return [
        part for block in whole for part in np.array_split(block, min(len(block), block.size // 2000 + 1))
    ]


def _without_group(factors: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return (I - H)^-1 r for each group, where H = F F' is its block of the hat matrix."""
    size, rank = factors.shape[1:]
    if size <= rank:
        return np.linalg.solve(np.eye(size) - factors @ factors.mT, residuals)
    return residuals + factors @ np.linalg.solve(np.eye(rank) - factors.mT @ factors, factors.mT @ residuals)
