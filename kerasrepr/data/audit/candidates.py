"""Which pairs of images are worth comparing: each image with the few whose coarse sketches are nearest.

A pair is a row of three numbers: one image, the other, and the turn that lays the other over the first.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from kerasrepr import progress
from kerasrepr.data.audit import turns
from kerasrepr.data.parallel import threaded_map

MANY = 10_000
"""Among this many images, chance alone gives close sketches, so a candidate has to be closer."""

QUERIES, KEYS = 256, 2048
"""Sketches are compared in tiles of this size. Within the processor's cache, that is twice as quick."""


def upright(sketches: np.ndarray) -> np.ndarray:
    """Pair each image with its nearest few before it, which is enough to link a run of copies."""
    total = len(sketches)
    nearest, floor = int(np.clip(50_000 // total, 2, 24)), 0.5 if total < MANY else 0.85
    one, other, _ = _nearest(sketches, sketches, np.zeros(total, int), np.arange(total), nearest, floor)
    return np.column_stack([one, other, np.zeros_like(one)])


def turned(sketches: np.ndarray) -> np.ndarray:
    """Pair each image with the few that are nearest once mirrored or turned.

    Trying every turn would take eight times as long as `upright`. Instead each sketch is laid the way that
    best fits one slope of light, which lays a picture and its turned copies alike. Only sketches that fit
    about equally well are compared, and a sketch is also tried in the other ways that fit nearly as well.
    """
    total, side = sketches.shape[:2]
    nearest = int(np.clip(10_000 // total, 2, 4))
    floor, slack = (0.7, 0.25) if total < MANY else (0.93, 0.15)
    fits = sketches.reshape(total, -1) @ turns.all_turns(_slope(side))[turns.UNDOING].reshape(8, -1).T
    order = np.argsort(-fits.max(axis=1), kind="stable")
    sketches, fits = sketches[order], fits[order]
    best_turns, best_fits = fits.argmax(axis=1), fits.max(axis=1)
    tried, tried_turns = np.nonzero(fits >= best_fits[:, None] - slack)
    starts = np.searchsorted(-best_fits, -(fits[tried, tried_turns] + slack))
    queries, keys = turns.each_turned(sketches[tried], tried_turns), turns.each_turned(sketches, best_turns)
    query, other, scores = _nearest(queries, keys, starts, tried, nearest, floor)
    between = turns.BETWEEN[tried_turns[query], best_turns[other]]
    # Without this limit, each of a set of symmetric images would bring pairs for every turn.
    kept = np.flatnonzero(between > 0)
    kept = kept[_best(tried[query[kept]], scores[kept], 2 * nearest)]
    return np.column_stack([order[tried[query]], order[other], between])[kept]


def _slope(side: int) -> np.ndarray:
    """Return a ramp of length 1 that points midway between an edge and a corner, so no two turns agree."""
    line = np.linspace(-1, 1, side, dtype=np.float32)
    ramp = line[:, None] + np.tan(np.pi / 8, dtype=np.float32) * line
    return ramp / np.linalg.norm(ramp)


def _nearest(
    queries: np.ndarray, keys: np.ndarray, starts: np.ndarray, stops: np.ndarray, nearest: int, floor: float
) -> list[np.ndarray]:
    """Return three arrays with an entry for each match: the query, the key and their correlation.

    Each query looks at the keys before its stop, from its start or a little earlier. The stops ascend.
    """
    queries, keys = queries.reshape(len(queries), -1), keys.reshape(len(keys), -1)

    def search(first: int) -> list[np.ndarray]:
        block, ends = queries[first : first + QUERIES], stops[first : first + QUERIES]
        own, found = np.arange(len(block)), []
        for start in range(starts[first : first + QUERIES].min(), ends[-1] + 1, KEYS):
            columns = np.arange(start, min(start + KEYS, ends[-1] + 1))
            scores = block @ keys[start : columns[-1] + 1].T
            if columns[-1] >= ends[0]:
                scores[ends[:, None] <= columns] = 0
            for _ in range(nearest):
                best = scores.argmax(axis=1)
                close = own[scores[own, best] > floor]
                found.append((first + close, start + best[close], scores[close, best[close]]))
                scores[own, best] = 0
        query, key, score = _concatenated(found)
        kept = _best(query, score, nearest)
        return [query[kept], key[kept], score[kept]]

    blocks = range(0, len(queries), QUERIES)
    with threadpool_limits(1, "blas"):  # the blocks share out the cores
        return _concatenated(progress.track(threaded_map(search, blocks), "Finding copies", len(blocks)))


def _concatenated(parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _best(owners: np.ndarray, scores: np.ndarray, most: int) -> np.ndarray:
    """Return the indices of each owner's highest scores."""
    order = np.lexsort((-scores, owners))
    rank = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return order[rank < most]
