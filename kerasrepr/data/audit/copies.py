"""Near copies: a picture mirrored, turned, shifted, resized or recompressed, and neighbouring video frames.

`candidates` proposes pairs, `likeness` tests their thumbnails, and `chains` joins those that pass.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kerasrepr.data.audit import candidates, chains, likeness
from kerasrepr.data.audit.thumbnails import Thumbnails, in_parts
from kerasrepr.data.audit.turns import laid_together
from kerasrepr.data.linking import merged, numbered

MAX_TINT = 24
"""Images whose mean colours, brightness apart, differ by more grey levels are never near copies."""

MAX_GAIN = 2
"""Brightening adds to the colours, or multiplies them by up to this."""

FILMED = 1 / 3
"""A class is taken for video frames if more than this share of its look-alikes share a texture."""


def join_near(thumbnails: Thumbnails, identical: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Given a number that identical images share, return one that near copies share too."""
    tiny_copies = numbered(thumbnails.tiny_digests())
    distinct = np.unique(identical, return_index=True)[1]
    rows = distinct[thumbnails.grey.max(axis=(1, 2))[distinct] > 0]
    if len(rows) < 2:
        return merged(identical, tiny_copies)
    grey = thumbnails.grey
    sketches = in_parts(lambda part: likeness.sketch(grey[part]), rows)
    pairs = np.concatenate([candidates.upright(sketches), candidates.turned(sketches)])
    pairs[:, :2] = rows[pairs[:, :2]]
    pairs = pairs[_same_tint(*thumbnails.colours[pairs[:, :2].T])]
    pairs = _copies_among(grey, pairs[_passing(likeness.look_alike, grey, pairs)], labels)
    pairs[:, :2] = identical[pairs[:, :2]]
    return merged(chains.clusters_of(grey[distinct], pairs, labels[distinct])[identical], tiny_copies)


def _passing(test: Callable[..., np.ndarray], grey: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return in_parts(lambda part: test(*laid_together(grey, part)), pairs)


def _same_tint(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Say for each pair of mean colours whether brightness alone could turn one into the other."""

    def agree(change: np.ndarray) -> np.ndarray:
        return np.abs(change - change.mean(axis=1, keepdims=True)).max(axis=1) <= MAX_TINT

    gain = np.clip((one.sum(axis=1) + 1) / (other.sum(axis=1) + 1), 1 / MAX_GAIN, MAX_GAIN)[:, None] ** 0.5
    return agree(one - other) | agree(one / gain - other * gain)


def _copies_among(grey: np.ndarray, lookalikes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    def by_class(pairs: np.ndarray) -> np.ndarray:
        return np.bincount(labels[pairs[:, :2]].ravel(), minlength=labels.max() + 1)

    exact = _passing(likeness.coincide, grey, lookalikes)
    others = lookalikes[~exact]
    upright, turned = others[others[:, 2] == 0], others[others[:, 2] > 0]
    textured = _passing(likeness.share_texture, grey, upright)
    # In a class of video frames, the look-alikes that motion has blurred are frames too.
    filmed = by_class(upright[textured]) > FILMED * by_class(upright)
    frames = filmed[labels[upright[:, :2]]].all(axis=1)
    retouched = _passing(partial(likeness.share_texture, sharpest=likeness.SHARPEST_TURNED), grey, turned)
    rest = np.concatenate([upright[~(textured | frames)], turned[~retouched]])
    toned = _passing(likeness.differ_in_tone, grey, rest)
    return np.concatenate([lookalikes[exact], upright[textured | frames], turned[retouched], rest[toned]])
