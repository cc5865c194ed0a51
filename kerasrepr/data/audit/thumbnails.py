"""What the search for copies keeps of each image."""

from collections.abc import Callable, Mapping

import cv2
import numpy as np

from kerasrepr.data.audit.likeness import SIDE
from kerasrepr.data.audit.turns import TURNS, turned
from kerasrepr.data.imageset import digest
from kerasrepr.data.parallel import threaded_map


class Thumbnails:
    """About 1 kB for each image.

    Attributes:
        grey: The image squeezed into a square, so that turning it turns its thumbnail. Blank if it is tiny.
        colours: Its mean red, green and blue.
        tiny: For an image smaller than a thumbnail, a hash that all its turns share. Zero for the others.
    """

    FIELDS = ("grey", "colours", "tiny")

    def __init__(self, total: int) -> None:
        self.grey = np.zeros((total, SIDE, SIDE), np.uint8)
        self.colours = np.zeros((total, 3), np.float32)
        self.tiny = np.zeros((total, 16), np.uint8)

    def add(self, index: int, image: np.ndarray) -> None:
        if min(image.shape[:2]) >= SIDE:
            grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            self.grey[index] = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            self.colours[index] = cv2.mean(image)[:3]
        else:
            self.tiny[index] = np.frombuffer(bytes.fromhex(_digest_of_any_turn(image)), np.uint8)

    def stored(self, index: int) -> dict[str, np.ndarray]:
        """Return one image's arrays, for the cache."""
        return {name: getattr(self, name)[index] for name in self.FIELDS}

    def restore(self, index: int, stored: Mapping[str, np.ndarray]) -> None:
        for name in self.FIELDS:
            getattr(self, name)[index] = stored[name]

    def tiny_digests(self) -> list[str]:
        """Return `tiny` as text, which is empty for an image that has a thumbnail."""
        return [hashed.hex() if any(hashed) else "" for hashed in map(np.ndarray.tobytes, self.tiny)]


def _digest_of_any_turn(image: np.ndarray) -> str:
    packed = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).view(np.uint32)  # whole pixels move quicker than bytes
    height, pixels = min((len(view), view.tobytes()) for view in (turned(packed, turn) for turn in TURNS))
    return digest(b"%d:" % height + pixels)


def in_parts(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Apply a function to a few rows at a time, in threads, so that only a few thumbnails are in float32."""
    parts = [rows[start : start + 128] for start in range(0, len(rows), 128)]
    return np.concatenate(list(threaded_map(function, parts)) or [np.empty(0, bool)])
