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

    Half of the answer comes from one model of all a backbone's layers, which varies little. The other half
    comes from one model per layer, which follows the data to the layers that suit it. Within each half,
    the models are weighted by non-negative least squares.

    Args:
        widths: How many consecutive columns each layer has. By default all are one layer.
        poolings: X holds this many alternative poolings side by side, each of `sum(widths)` columns.
            The one with the least error is used.
        backbones: How many consecutive layers each backbone has. By default all are of one.

    Attributes:
        pooling_: The index of the pooling that was chosen.
        shares_: Each layer's share of the per-layer half.
        backbone_shares_: Each backbone's share of the other half.
        held_out_: The balanced logits of each training sample, from ridges fitted without its group.
        coef_, intercept_: The balanced logits are `X @ coef_.T + intercept_`.

    Example:
        >>> X = np.random.default_rng(0).normal(size=(60, 8))
        >>> int(LayerBlend(widths=(3, 5)).fit(X, X[:, 0] > 0).shares_.argmax())
        0
    """

    def __init__(
        self, widths: Sequence[int] | None = None, poolings: int = 1, backbones: Sequence[int] | None = None
    ) -> None:
        self.widths = widths
        self.poolings = poolings
        self.backbones = backbones

    def _fit(self, X: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        if groups.max() == 0:
            raise InputError("All samples are in one group, so none can be left out for tuning.")
        poolings = np.split(X, self.poolings, axis=1)
        scales = [np.concatenate([_scale(x) for x in split_columns(one, self.widths)]) for one in poolings]

        def ridges(pooling: int, widths: Sequence[int] | None) -> list[Ridge]:
            parts = split_columns(poolings[pooling] * scales[pooling], widths)
            return [fit_ridge(part, labels, groups) for part in parts]

        joints = [ridges(pooling, self._backbone_widths()) for pooling in range(self.poolings)]
        self.pooling_ = chosen = int(np.argmin([sum(ridge.error for ridge in each) for each in joints]))
        joint, single = joints[chosen], ridges(chosen, self.widths)
        self.backbone_shares_, self.shares_ = _stack(joint, labels), _stack(single, labels)
        halves = zip(_mixed(joint, self.backbone_shares_), _mixed(single, self.shares_), strict=True)
        coef, intercept, held_out = (first + second for first, second in halves)

        slope, offsets = calibrate(held_out, labels)
        self.coef_ = np.zeros((len(offsets), X.shape[1]))
        np.split(self.coef_, self.poolings, axis=1)[chosen][:] = slope * scales[chosen] * coef.T
        self.intercept_ = slope * intercept + offsets
        self.held_out_ = slope * held_out + offsets

    def _backbone_widths(self) -> list[int] | None:
        if self.backbones is None:
            return None
        if self.widths is None or sum(self.backbones) != len(self.widths):
            raise InputError(f"The backbones have {sum(self.backbones)} layers, so give as many widths.")
        return [part.sum() for part in np.split(np.array(self.widths), np.cumsum(self.backbones)[:-1])]

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_


def _scale(layer: np.ndarray) -> np.ndarray:
    """Return the factors that standardise a layer's features, and give every layer the same total."""
    variance = layer.var(axis=0, dtype=np.float64)
    return (((variance + QUIET * variance.mean() + 1e-12) * layer.shape[1]) ** -0.5).astype(layer.dtype)


def _mixed(ridges: list[Ridge], shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the coefficients, intercept and held-out scores of a weighted sum of ridges side by side."""
    return (
        np.vstack([share * ridge.coef for share, ridge in zip(shares, ridges, strict=True)]),
        shares @ [ridge.intercept for ridge in ridges],
        np.tensordot(shares, [ridge.held_out for ridge in ridges], 1),
    )


def _stack(ridges: list[Ridge], labels: np.ndarray) -> np.ndarray:
    """Return the shares in which the held-out scores best add up to the targets."""
    roots = np.sqrt(balancing(labels))[:, None]
    scores = np.stack([(ridge.held_out * roots).ravel() for ridge in ridges], axis=1)
    shares = nnls(scores, (class_targets(labels) * roots).ravel())[0] + 1e-9
    return shares / shares.sum()
