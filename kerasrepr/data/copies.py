"""Near copies: the same picture shifted, resized or recompressed, and neighbouring frames of a video.

A coarse sketch finds each image's nearest few. Their 32x32 grey thumbnails then decide.
"""

import logging
from functools import partial

import cv2
import numpy as np
from scipy import fft

from kerasrepr import progress
from kerasrepr.data.linking import components
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.wording import count

logger = logging.getLogger(__name__)

SIDE = 32

SAME_DETAIL = 0.9
"""Two images are one picture if their detail correlates above this at the best shift."""

ALIKE_DETAIL, ALIKE, SHARP = 0.7, 0.955, 4.5
"""Less detail will do if the thumbnails correlate above `ALIKE`, or the best shift stands out by `SHARP`.

The filter that makes a thumbnail moves its correlations by about 0.01, so 0.955 here covers 0.97 elsewhere.
"""

MAX_SHIFT = 4
"""In a thumbnail's pixels."""

MAX_TINT = 24
"""Images whose mean colours, brightness apart, differ by more grey levels are never near copies."""

TWO_TONE, SAME_DRAWING = 0.95, 0.99
"""A drawing has this share of its pixels near its darkest or lightest level. Two circles are one another
shifted, so drawings are copies only if their thumbnails correlate above `SAME_DRAWING` where they lie.
"""


class Thumbnails:
    """What is kept of each image: 1 kB. An image smaller than its thumbnail is left blank."""

    def __init__(self, total: int) -> None:
        self.grey = np.zeros((total, SIDE, SIDE), np.uint8)
        self.colours = np.zeros((total, 3), np.float32)

    def add(self, index: int, image: np.ndarray) -> None:
        if min(image.shape[:2]) >= SIDE:
            grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            self.grey[index] = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            self.colours[index] = cv2.mean(image)[:3]


def _gaussian(centres: np.ndarray, sigma: float) -> np.ndarray:
    """Return the matrix that blurs a line of pixels and samples it at `centres`."""
    weights = np.exp(-0.5 * ((centres[:, None] - np.arange(SIDE)) / sigma) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_PIXELS = np.arange(SIDE)
_SKETCH, _FINE, _COARSE = _gaussian(np.linspace(5, 26, 7), 2), _gaussian(_PIXELS, 0.7), _gaussian(_PIXELS, 2)
_EDGE = np.minimum(np.minimum(_PIXELS, _PIXELS[::-1]) / 8, 1).astype(np.float32)
_WINDOW = np.outer(_EDGE, _EDGE)
_SHIFTS = np.arange(-MAX_SHIFT, MAX_SHIFT + 0.5, 0.5)
_DOWN = np.exp(2j * np.pi * np.outer(_SHIFTS, fft.fftfreq(SIDE))).astype(np.complex64)
_ACROSS = (_DOWN[:, : SIDE // 2 + 1] * np.r_[1, [2] * (SIDE // 2 - 1), 1] / SIDE**2).T.astype(np.complex64)


def _unit(images: np.ndarray) -> np.ndarray:
    """Scale each image so that a dot product is a correlation. A flat one correlates with nothing."""
    centred = images - images.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return centred / np.maximum(np.sqrt(np.einsum("nij,nij->n", centred, centred)), 1)[:, None, None]


def _detail_spectrum(grey: np.ndarray) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return fft.rfft2(_unit((_FINE @ pixels @ _FINE.T - _COARSE @ pixels @ _COARSE.T) * _WINDOW))


def _is_drawing(grey: np.ndarray) -> np.ndarray:
    low, high = grey.min(axis=(1, 2), keepdims=True), grey.max(axis=(1, 2), keepdims=True)
    return (np.minimum(grey - low, high - grey) <= (high - low) // 8).mean(axis=(1, 2)) > TWO_TONE


def _strength(thumbnails: Thumbnails, pairs: np.ndarray) -> np.ndarray:
    """Return how well each pair's detail correlates, or 0 if they are not near copies."""
    one, other = thumbnails.grey[pairs.T]
    # The correlation at every half-pixel shift, by an inverse Fourier transform at those points alone.
    by_shift = (_DOWN @ (_detail_spectrum(one) * _detail_spectrum(other).conj()) @ _ACROSS).real
    detail = by_shift.max(axis=(1, 2))
    # Two blobs or two horizons match at many shifts, and two views of one texture at one.
    sharp = detail > SHARP * by_shift.std(axis=(1, 2))
    whole = np.einsum("nij,nij->n", _unit(one), _unit(other))
    joined = detail > np.where((whole > ALIKE) | sharp, ALIKE_DETAIL, SAME_DETAIL)
    doubtful = joined & (whole <= SAME_DRAWING)
    joined[doubtful] = ~(_is_drawing(one[doubtful]) & _is_drawing(other[doubtful]))
    change = np.subtract(*thumbnails.colours[pairs.T])
    tint = np.abs(change - change.mean(axis=1, keepdims=True)).max(axis=1)
    return detail * (joined & (tint <= MAX_TINT))


def _candidates(grey: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pair each of `rows` with its nearest few before it, which is enough to link a run of copies."""
    parts = np.split(rows, range(1024, len(rows), 1024))
    sketches = np.concatenate([_unit(_SKETCH @ grey[part] @ _SKETCH.T) for part in parts]).reshape(
        len(rows), -1
    )
    nearest, block = int(np.clip(50_000 // len(rows), 2, 24)), 128
    floor = 0.5 if len(rows) < 10_000 else 0.85  # among many images, chance alone gives closer sketches
    pairs = []
    for start in progress.track(range(0, len(rows), block), "Finding copies", -(-len(rows) // block)):
        scores = sketches[start : start + block] @ sketches[: start + block].T
        own = np.arange(len(scores))
        scores[:, start:][own[:, None] <= own] = 0
        for _ in range(nearest):
            best = scores.argmax(axis=1)
            pairs.append(np.column_stack([start + own, best])[scores[own, best] > floor])
            scores[own, best] = 0
    return rows[np.concatenate(pairs)]


def _lookalikes(clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the images of clusters that are over half of a class, or are large and mix classes."""
    classes = labels.max() + 1
    _, cell, held = np.unique(clusters * classes + labels, return_inverse=True, return_counts=True)
    held, sizes = held[cell], np.bincount(clusters)[clusters]
    whole_class = (held > 5) & (held > np.bincount(labels)[labels] / 2)
    mixed = (sizes > 50) & ~np.isin(clusters, clusters[held > 0.9 * sizes])
    return np.isin(clusters, clusters[whole_class | mixed])


def _cluster(pairs: np.ndarray, strengths: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Join chains of pairs. Where all images look alike, as X-rays or signs do, ask more of each pair."""
    clusters = components(len(labels), *pairs.T)
    if not (suspect := _lookalikes(clusters, labels)).any():
        return clusters
    logger.warning(
        "%s look too much alike to be told from copies, so only the closest are kept together. "
        "If they are frames of a few videos, name each one's video in a table's `group` column.",
        count(int(suspect.sum())),
    )
    most = np.where(suspect, np.maximum(10, np.bincount(clusters)[clusters] // 20), np.inf)
    for threshold in (0.9, 0.95, 0.98, 0.995, np.inf):
        kept = ~suspect[pairs[:, 0]] | (strengths > threshold)
        pairs, strengths = pairs[kept], strengths[kept]
        clusters = components(len(labels), *pairs.T)
        suspect = _lookalikes(clusters, labels) | (np.bincount(clusters)[clusters] > most)
    return clusters


def join_near(thumbnails: Thumbnails, identical: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Given a number that identical images share, return one that near copies share too."""
    distinct = np.unique(identical, return_index=True)[1]
    rows = distinct[thumbnails.grey.max(axis=(1, 2))[distinct] > 0]
    if len(rows) < 2:
        return identical
    pairs = _candidates(thumbnails.grey, rows)
    parts = np.split(pairs, range(256, len(pairs), 256))
    strengths = np.concatenate(list(threaded_map(partial(_strength, thumbnails), parts)))
    return _cluster(identical[pairs[strengths > 0]], strengths[strengths > 0], labels[distinct])[identical]
