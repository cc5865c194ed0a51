"""Near copies: the same picture shifted, resized or recompressed, and neighbouring frames of a video.

A coarse sketch finds each image's nearest few. Their 32x32 grey thumbnails then decide, in `likeness`.
"""

import logging
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from kerasrepr import progress
from kerasrepr.data.audit import likeness
from kerasrepr.data.audit.likeness import SIDE
from kerasrepr.data.linking import components
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.wording import count

logger = logging.getLogger(__name__)

MAX_TINT = 24
"""Images whose mean colours, brightness apart, differ by more grey levels are never near copies."""

FILMED = 1 / 3
"""A class is taken for video frames if more than this share of its look-alikes share a texture."""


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


def _in_parts(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    parts = [rows[start : start + 128] for start in range(0, len(rows), 128)]
    return np.concatenate(list(threaded_map(function, parts)) or [np.empty(0, bool)])


def _candidates(grey: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pair each of `rows` with its nearest few before it, which is enough to link a run of copies."""
    sketches = _in_parts(lambda part: likeness.sketch(grey[part]), rows)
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


def _near_pairs(thumbnails: Thumbnails, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    def passing(test: Callable[..., np.ndarray], pairs: np.ndarray) -> np.ndarray:
        return _in_parts(lambda part: test(*thumbnails.grey[part.T].astype(np.float32)), pairs)

    def by_class(pairs: np.ndarray) -> np.ndarray:
        return np.bincount(labels[pairs].ravel(), minlength=labels.max() + 1)

    pairs = _candidates(thumbnails.grey, rows)
    change = np.subtract(*thumbnails.colours[pairs.T])
    pairs = pairs[np.abs(change - change.mean(axis=1, keepdims=True)).max(axis=1) <= MAX_TINT]
    pairs = pairs[passing(likeness.look_alike, pairs)]
    exact = passing(likeness.coincide, pairs)
    others = pairs[~exact]
    textured = passing(likeness.share_texture, others)
    # In a class of video frames, the look-alikes that motion has blurred are frames too.
    filmed = by_class(others[textured]) > FILMED * by_class(others)
    return np.concatenate([pairs[exact], others[textured | filmed[labels[others]].all(axis=1)]])


def _lookalikes(clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the images of clusters that are over half of a class, or are large and mix classes."""
    classes = labels.max() + 1
    _, cell, held = np.unique(clusters * classes + labels, return_inverse=True, return_counts=True)
    held, sizes = held[cell], np.bincount(clusters)[clusters]
    whole_class = (held > 5) & (held > np.bincount(labels)[labels] / 2)
    mixed = (sizes > 50) & ~np.isin(clusters, clusters[held > 0.9 * sizes])
    return np.isin(clusters, clusters[whole_class | mixed])


def _beyond_template(grey: np.ndarray, template: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return how well each pair's textures correlate without what their whole cluster has in common."""
    return likeness.correlation(*map(likeness.texture, grey[pairs.T] - template))


def _cluster(grey: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Join chains of pairs. Where all images follow one template, as signs do, ask more of each pair."""
    clusters = components(len(labels), *pairs.T)
    if not (suspect := _lookalikes(clusters, labels)).any():
        return clusters
    logger.warning(
        "%s look too much alike to be told from copies, so only the closest are kept together. "
        "If they are frames of a few videos, name each one's video in a table's `group` column.",
        count(int(suspect.sum())),
    )
    strengths = np.ones(len(pairs))
    for cluster in np.unique(clusters[suspect]):
        own, template = clusters[pairs[:, 0]] == cluster, grey[clusters == cluster].mean(axis=0, dtype="f4")
        strengths[own] = _in_parts(partial(_beyond_template, grey, template), pairs[own])
    most = np.where(suspect, np.maximum(10, np.bincount(clusters)[clusters] // 20), np.inf)
    for threshold in (0.6, 0.8, 0.9, 0.97, np.inf):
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
    pairs = identical[_near_pairs(thumbnails, rows, labels)]
    return _cluster(thumbnails.grey[distinct], pairs, labels[distinct])[identical]
