"""The table that every score is computed from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kerasrepr.data.linking import numbered


def rank(probabilities: np.ndarray, threshold: float | None = None, top: int = 5) -> np.ndarray:
    """Return each image's `top` classes: the decision, then the others from likeliest down.

    The decision is the likeliest class, unless a two-class model has a `threshold` for class 1.
    """
    if threshold is not None:
        positive = probabilities[:, 1] >= threshold
        return np.stack([positive, ~positive], axis=1).astype(int)[:, :top]
    return np.argsort(-probabilities, axis=1, kind="stable")[:, :top].copy()


def balancing(labels: np.ndarray) -> np.ndarray:
    """Return a weight for each sample, of mean 1, that gives every class the same total."""
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]


def groups_per_class(labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return in how many groups each class occurs, for the classes that have images."""
    classes = np.unique(np.stack([labels, _numbers(groups, len(labels))]), axis=1)[0]
    return np.unique(classes, return_counts=True)[1]


def _numbers(groups: np.ndarray | None, images: int) -> np.ndarray:
    if groups is None:
        return np.arange(images)
    return np.unique(groups, return_inverse=True)[1] if groups.dtype.kind in "iu" else numbered(groups)


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's answers for labelled images. Cross-validation answers each image once in every repeat.

    Attributes:
        labels: Each image's true class.
        groups: Images that are not independent, such as one patient's, share a number.
        ranked: (repeats, images, places): the decision, and then any next likeliest classes.
        probabilities: (repeats, images, classes). With no columns, only scores of decisions can be had.
    """

    labels: np.ndarray
    groups: np.ndarray
    ranked: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of_ranked(cls, labels: ArrayLike, ranked: np.ndarray, groups: np.ndarray | None) -> "Predictions":
        """Take what `rank` returns, and an image set's groups. An image without a group stands alone."""
        return cls(
            np.asarray(labels), _numbers(groups, len(ranked)), ranked[None], np.empty((1, len(ranked), 0))
        )

    @property
    def decided(self) -> np.ndarray:
        """(repeats, images)."""
        return self.ranked[..., 0]

    @property
    def right(self) -> np.ndarray:
        """For each image, the share of the repeats that decided it rightly."""
        return np.mean(self.decided == self.labels, axis=0)

    def take(self, rows: np.ndarray) -> "Predictions":
        """Return the images picked by indices or a boolean mask."""
        return Predictions(
            self.labels[rows], self.groups[rows], self.ranked[:, rows], self.probabilities[:, rows]
        )
