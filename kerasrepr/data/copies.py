"""Near copies: the same picture shifted, resized or recompressed, and neighbouring video frames."""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SIDE = 32


class Thumbnails:
    def __init__(self, total: int) -> None:
        self.grey = np.zeros((total, SIDE, SIDE), np.uint8)

    def add(self, index: int, image: np.ndarray) -> None:
        if min(image.shape[:2]) >= SIDE:
            grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            self.grey[index] = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def numbered(keys: Iterable[str]) -> np.ndarray:
    """Give equal keys one number, counting from 0. An empty key equals no other."""
    seen: dict[str | int, int] = {}
    return np.fromiter((seen.setdefault(key or row, len(seen)) for row, key in enumerate(keys)), np.int64)


def components(total: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number `total` items so that those linked by a chain of pairs share a number."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(total, total))
    return connected_components(links, directed=False)[1].astype(np.int64)


def merged(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Number items so that those that share a number in either numbering share one."""
    leaders = np.unique(other, return_index=True)[1]
    return components(one.max() + 1, one, one[leaders[other]])[one]


def join_near(thumbnails: Thumbnails, identical: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if len(labels) > 5000:
        return identical
    flat = thumbnails.grey.reshape(len(labels), -1).astype(np.float32)
    flat -= flat.mean(1, keepdims=True)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6
    first, second = np.nonzero(flat @ flat.T > 0.965)
    return components(identical.max() + 1, identical[first], identical[second])[identical]
