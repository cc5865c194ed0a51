"""Training images, decoded once and kept in memory at the size that training needs."""

import threading

import numpy as np
import psutil

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.resize import center_view, resize
from kerasrepr.info import ResizeRule


class PixelCache:
    """Gives each image as uint8, the same whether it was kept or has to be decoded again.

    Args:
        images: The images.
        rule: The model's. If it crops, images shrink until the shorter side is `zoom` times its resize
            length, and never grow. If it takes whole images, they are kept as the model sees them.
        zoom: The most that training magnifies an image beyond the rule.
        budget: Bytes to keep. By default half of the free memory; images past it are decoded at each use.
    """

    def __init__(
        self, images: ImageSet, rule: ResizeRule, zoom: float = 1.0, budget: int | None = None
    ) -> None:
        self.images, self.rule, self.zoom = images, rule, zoom
        self._room = psutil.virtual_memory().available // 2 if budget is None else budget
        self._kept: dict[int, np.ndarray] = {}
        self._lock = threading.Lock()

    def __getitem__(self, index: int) -> np.ndarray:
        kept = self._kept.get(index)
        return self.add(index, self.images.image(index)) if kept is None else kept

    def add(self, index: int, image: np.ndarray) -> np.ndarray:
        """Shrink a decoded image, keep it if there is room, and return it."""
        if self.rule.resize is None:
            image = center_view(image, self.rule)
        elif min(image.shape[:2]) > self.rule.resize * self.zoom:
            height, width = (round(side * self.zoom) for side in self.rule.resized_shape(*image.shape[:2]))
            image = resize(image, (height, width), self.rule.interpolation)
        with self._lock:
            if index not in self._kept and image.nbytes <= self._room:
                self._kept[index] = image
                self._room -= image.nbytes
        return image
