"""Training images, decoded once and kept at the size that training needs, in memory and on disk."""

import logging
import threading
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import PIL

from kerasrepr.caches import ArrayCache, size_limit
from kerasrepr.data.decode import REVISION, decode
from kerasrepr.data.imageset import ImageSet, digest
from kerasrepr.data.resize import resize
from kerasrepr.info import ResizeRule
from kerasrepr.machine import free_memory

log = logging.getLogger(__name__)

SMALL_FILE = 4096
"""Bytes. A smaller file is decoded as quickly as it is looked up."""

LEAST_SHARE = 0.25
"""A cache that would hold less of a set than this saves too little to be worth filling."""


def image_shelf(kind: str, images: ImageSet, *recipe: object) -> ArrayCache:
    """Return the shelf for what is computed from a source's decoded images. Its keys are files' digests."""
    return ArrayCache(
        kind, images.name, REVISION, images.pixel_range, cv2.__version__, PIL.__version__, *recipe
    )


def worth_keeping(file: bytes) -> bool:
    return len(file) >= SMALL_FILE


class PixelCache:
    """Gives each image as uint8, the same whether it was kept or has to be decoded again.

    Args:
        images: The images.
        rule: The model's. If it crops, images shrink until the shorter side is `zoom` times its resize
            length, and never grow. If it takes whole images, they are kept as the model sees them.
        zoom: The most that training magnifies an image beyond the rule.
        budget: Bytes to keep in memory. By default half of what is free. Images past it come from the disk
            cache, or else are decoded at each use.
        needed: The bytes that all the images in use would take, if known. A far larger set streams.
    """

    def __init__(
        self,
        images: ImageSet,
        rule: ResizeRule,
        zoom: float = 1.0,
        budget: int | None = None,
        needed: int = 0,
    ) -> None:
        self.images, self.rule, self.zoom = images, rule, zoom
        room = free_memory() // 2 if budget is None else budget
        self._room = room if room >= LEAST_SHARE * needed else 0
        self._kept: dict[int, np.ndarray] = {}
        self._lock = threading.Lock()
        self._shelf = (
            image_shelf("pixels", images, rule, zoom) if size_limit() > LEAST_SHARE * needed else None
        )
        if size_limit() and not (self._room or self._shelf):
            log.info(
                f"Decoded, these images would take {needed / 1e9:,.0f} GB, so they are decoded at each use. "
                "KERASREPR_CACHE_GB lets the disk cache take that much."
            )

    def __getitem__(self, index: int) -> np.ndarray:
        if (kept := self._kept.get(index)) is not None:
            return kept
        file = self.images.read(path := self.images.paths[index])
        if self._shelf and worth_keeping(file) and (stored := self._shelf.get(digest(file))):
            return self._keep(index, stored["pixels"])
        return self.add(index, decode(file, path, self.images.pixel_range), file)

    def add(self, index: int, image: np.ndarray, file: bytes = b"") -> np.ndarray:
        """Shrink a decoded image, keep it if there is room, and return it. With its `file`, on disk too."""
        image = resize(image, kept_shape(image.shape, self.rule, self.zoom), self.rule.interpolation)
        if self._shelf and worth_keeping(file):
            with self._lock:
                _announce_once(self._shelf.path)
            self._shelf.put(digest(file), {"pixels": image})
        return self._keep(index, image)

    def _keep(self, index: int, image: np.ndarray) -> np.ndarray:
        with self._lock:
            if index not in self._kept and image.nbytes <= self._room:
                self._kept[index] = image
                self._room -= image.nbytes
        return image


@cache
def _announce_once(shelf: Path) -> None:
    log.info(
        f"Copying the images into the cache, {shelf.parent}. `kerasrepr cache --clear` deletes them, and "
        "KERASREPR_CACHE=off keeps them out."
    )


def kept_shape(shape: tuple[int, ...], rule: ResizeRule, zoom: float) -> tuple[int, int]:
    """Return the height and width at which a `PixelCache` keeps an image of this shape."""
    if rule.resize is None:
        return rule.crop
    if rule.is_whole:
        return min(shape[0], round(rule.resize * zoom)), min(shape[1], round(rule.resize * zoom))
    if min(shape[:2]) <= rule.resize * zoom:
        return shape[0], shape[1]
    height, width = rule.resized_shape(*shape[:2])
    return round(height * zoom), round(width * zoom)
