"""The classifier of `auto`: a blend of linear models on a network's layers, itself one linear map."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from kerasrepr.errors import InputError
from kerasrepr.probing.calibration import BalancedClassifier, calibrate, split_columns
from kerasrepr.probing.ridge import Ridge, class_targets, fit_ridge
from kerasrepr.scoring.predictions import balancing

QUIET = 0.01
"""This share of a layer's mean variance is added to each feature's, so that dead channels stay quiet."""


class LayerBlend(BalancedClassifier):
    """Blends ridge classifiers of several layers. Every choice rests on leave-one-group-out scores.

    Half of the answer comes from one model of all layers, which needs no choice and so varies little.
    The other half comes from one model per layer, weighted by non-negative least squares, which follows
    the data to the layers that suit it.

    Args:
        widths: How many consecutive columns each layer has. By default all are one layer.
        poolings: X holds this many alternative poolings side by side, each of `sum(widths)` columns.
            The one with the least error is used.

    Attributes:
        pooling_: The index of the pooling that was chosen.
        shares_: Each layer's share of the per-layer half.
        coef_, intercept_: The balanced logits are `X @ coef_.T + intercept_`.

    Example:
        >>> X = np.random.default_rng(0).normal(size=(60, 8))
        >>> int(LayerBlend(widths=(3, 5)).fit(X, X[:, 0] > 0).shares_.argmax())
        0
    """

    def __init__(self, widths: Sequence[int] | None = None, poolings: int = 1) -> None:
        self.widths = widths
        self.poolings = poolings

    def _fit(self, X: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        if groups.max() == 0:
            raise InputError("All samples are in one group, so none can be left out for tuning.")
        poolings = np.split(X, self.poolings, axis=1)
        scales = [np.concatenate([_scale(x) for x in split_columns(one, self.widths)]) for one in poolings]
        joint = [fit_ridge(x * scale, labels, groups) for x, scale in zip(poolings, scales, strict=True)]
        self.pooling_ = chosen = int(np.argmin([ridge.error for ridge in joint]))

        layers = split_columns(poolings[chosen] * scales[chosen], self.widths)
        single = [fit_ridge(layer, labels, groups) for layer in layers]
        self.shares_ = _stack(single, labels)
        pairs = list(zip(self.shares_, single, strict=True))
        held_out = joint[chosen].held_out + sum(share * ridge.held_out for share, ridge in pairs)
        intercept = joint[chosen].intercept + sum(share * ridge.intercept for share, ridge in pairs)
        coef = joint[chosen].coef + np.vstack([share * ridge.coef for share, ridge in pairs])

        slope, offsets = calibrate(held_out, labels)
        self.coef_ = np.zeros((len(offsets), X.shape[1]))
        np.split(self.coef_, self.poolings, axis=1)[chosen][:] = slope * scales[chosen] * coef.T
        self.intercept_ = slope * intercept + offsets

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_


def _scale(layer: np.ndarray) -> np.ndarray:
    """Return the factors that standardise a layer's features, and give every layer the same total."""
    variance = layer.var(axis=0, dtype=np.float64)
    return 1 / np.sqrt((variance + QUIET * variance.mean() + 1e-12) * layer.shape[1])


def _stack(ridges: list[Ridge], labels: np.ndarray) -> np.ndarray:
    """Return the shares in which the held-out scores best add up to the targets."""
    roots = np.sqrt(balancing(labels))[:, None]
    scores = np.stack([(ridge.held_out * roots).ravel() for ridge in ridges], axis=1)
    shares = nnls(scores, (class_targets(labels) * roots).ravel())[0] + 1e-9
    return shares / shares.sum()
