"""Numbering images so that those that belong together share a number."""

from collections.abc import Iterable

import numpy as np


def numbered(keys: Iterable[str]) -> np.ndarray:
    """Give equal keys one number, counting from 0. An empty key equals no other."""
    seen: dict[str | int, int] = {}
    return np.fromiter((seen.setdefault(key or row, len(seen)) for row, key in enumerate(keys)), np.int64)


def components(total: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number `total` items so that those linked by a chain of pairs share a number."""
    from scipy.sparse import coo_array  # slow to import, and predicting needs none of it
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(total, total))
    return connected_components(links, directed=False)[1].astype(np.int64)


def merged(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Number items so that those that share a number in either numbering share one."""
    leaders = np.unique(other, return_index=True)[1]
    return components(one.max() + 1, one, one[leaders[other]])[one]
