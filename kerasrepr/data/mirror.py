"""Finding out from the training images whether a mirror keeps their class.

If it does, a class holds each picture as often as its mirror image, and no classifier can tell the two apart.
So a linear one is tried on each class, and scored on images that it was not fitted to.
"""

import logging
from collections.abc import Callable

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.parallel import threaded_map

log = logging.getLogger(__name__)

SAMPLE, MOST_CLASSES = 600, 100
PER_CLASS = range(20, 201)
FALSE_ALARM = 1e-3
OPPOSED, ONE_SIDED = 0.65, 0.9
"""The least shares of images that must be told from their mirror images, for the two findings."""

_SIDES, _PATCH, _FILTERS = (16, 32, 80), 5, 32


def mirror_keeps_class(
    images: ImageSet, clusters: np.ndarray, read: Callable[[int], np.ndarray] | None = None
) -> bool:
    """Return False, and say why, if a mirror turns one class into another or into what never occurs.

    Args:
        images: The training images.
        clusters: Copies and images of one group share a number, and count once.
        read: Gives one of `images`, if that is quicker than decoding it.
    """
    rows, picture = _sample(images.labels, clusters), read or images.image
    features = np.stack(list(threaded_map(lambda row: _asymmetry(picture(row)), rows.tolist(), chunk=16)))
    features /= np.sqrt(np.square(features).mean(axis=0)) + 1e-2 * np.abs(features).mean() + 1e-9
    classes, labels = np.unique(images.labels[rows], return_inverse=True)
    sides = np.stack([_sides(features, labels == label) for label in range(len(classes))])

    members = np.eye(len(classes))[labels]
    alike, unlike = (sides > 0) @ members, (sides < 0) @ members  # by classifier, and by the images' class
    handed = _mostly(alike.diagonal(), unlike.diagonal(), OPPOSED, FALSE_ALARM**0.5 / len(classes))
    opposed = handed[:, None] & _mostly(unlike, alike, OPPOSED, FALSE_ALARM**0.5 / len(classes))
    # What all classes share, such as a camera's shadow or a caption, says nothing about the class.
    shared = _mostly(alike.sum() - alike.trace(), unlike.sum() - unlike.trace(), ONE_SIDED, FALSE_ALARM)
    if (pairs := np.argwhere(opposed & opposed.T)).size:
        first, second = (images.class_names[label] for label in classes[pairs[0]])
        finding = f"A mirror makes {first!r} look like {second!r}"
    elif _mostly(alike.trace(), unlike.trace(), ONE_SIDED, FALSE_ALARM) and not shared:
        finding = "These classes have a left and a right, as writing does"
    else:
        return True
    log.info(f"{finding}, so none is reflected in training. --mirror overrides this.")
    return False


def _sample(labels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return a few images of each class, of which no two are from one cluster."""
    order = np.random.default_rng(0).permutation(len(labels))
    pairs = np.stack([labels[order], clusters[order]], axis=1)
    order = order[np.sort(np.unique(pairs, axis=0, return_index=True)[1])]
    classes = list(dict.fromkeys(labels[order].tolist()))[:MOST_CLASSES]
    each = np.clip(SAMPLE // len(classes), PER_CLASS[0], PER_CLASS[-1])
    return np.concatenate([order[labels[order] == label][:each] for label in classes])


def _paired_filters() -> np.ndarray:
    """Return smooth random filters as columns, followed by their mirror images."""
    rough = np.random.default_rng(0).normal(size=(_FILTERS, 3, 3, 3)).astype("float32")
    rough[::2] = rough[::2, ..., :1]  # half see only brightness
    filters = np.stack([cv2.resize(one, (_PATCH, _PATCH)) for one in rough])
    filters -= filters.mean(axis=(1, 2), keepdims=True)
    return np.concatenate([filters, filters[:, :, ::-1]]).reshape(2 * _FILTERS, -1).T


_PAIRED = _paired_filters()


def _asymmetry(image: np.ndarray) -> np.ndarray:
    """Return features whose signs a mirror reverses: of the layout, and of shapes wherever they lie."""
    layout = cv2.resize(image, (8, 8), interpolation=cv2.INTER_AREA).astype("float32")
    parts = [(layout - layout[:, ::-1])[:, :4].ravel()]
    for side in _SIDES:
        if side > 32 and max(image.shape[:2]) <= 48:
            parts.append(np.zeros(4 * _FILTERS, "float32"))
            continue
        small = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA).astype("float32")
        windows = sliding_window_view(small, (_PATCH, _PATCH, 3))[:: 1 + side // 64]
        answers = windows.reshape(-1, len(_PAIRED)) @ _PAIRED
        rising = np.maximum(answers, 0)
        energy = np.sqrt(np.einsum("ij,ij->j", rising, rising) / len(rising))
        for pooled in (energy, rising.mean(axis=0), answers.max(axis=0), answers.min(axis=0)):
            parts.append(pooled[:_FILTERS] - pooled[_FILTERS:])
    features = np.concatenate(parts).astype(float)
    return np.where(np.abs(features) < 0.01, 0, features)  # rounding is no asymmetry


def _sides(features: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Fit a ridge that is positive for the `own` images and negative for their mirror images.

    Return its score for every image: for each of its own, from a fit without it.
    """
    gram = features[own] @ features[own].T
    inverse = np.linalg.inv(gram + (gram.diagonal().mean() + 1e-9) * np.eye(len(gram)))
    weights = inverse.sum(axis=1)
    scores = features @ (features[own].T @ weights)
    scores[own] = 1 - weights / inverse.diagonal()
    return np.where(np.abs(scores) < 1e-9, 0, scores)


def _mostly(these: np.ndarray, others: np.ndarray, share: float, chance: float) -> np.ndarray:
    """Return where `these` are at least that share of all, and more than a fair coin would give."""
    total = (these + others).astype(int)
    return (these > share * total) & (bdtrc(these - 1, total, 0.5) < chance)
