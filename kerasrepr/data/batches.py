"""Training batches. Batch k is a pure function of the seed and k, so a run resumes exactly."""

from functools import lru_cache

import numpy as np

from kerasrepr.data import augment
from kerasrepr.data.cache import PixelCache
from kerasrepr.data.parallel import threaded_map

COLOR_SAMPLE = 512
"""The number of training images that the colour noise is fitted to."""


class Batches:
    """An endless series of full batches: one shuffle of the training images after another.

    Args:
        pixels: The images.
        rows: Those of them to train on.
        size: Images per batch.
        how: The augmentation.
        seed: With the batch's number, decides everything in it.
        balance: Weight each image by the inverse of its class's frequency.
    """

    def __init__(
        self,
        pixels: PixelCache,
        rows: np.ndarray,
        size: int,
        how: augment.Augmentation,
        seed: int,
        balance: bool = False,
    ) -> None:
        self.pixels, self.rows, self.size, self.how, self.seed = pixels, rows, size, how, seed
        counts = np.bincount(pixels.images.labels[rows], minlength=len(pixels.images.class_names))
        balanced = len(rows) / np.count_nonzero(counts) / np.maximum(counts, 1)
        self.class_weights = (balanced if balance else np.ones(len(counts))).astype("float32")
        self._shuffle = lru_cache(maxsize=4)(
            lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(rows)
        )
        if how.color_noise:
            sample = self._shuffle(0)[:COLOR_SAMPLE].tolist()
            self.color_axes = augment.fit_color_axes(threaded_map(pixels.__getitem__, sample, chunk=32))

    def indices(self, step: int) -> np.ndarray:
        """Return the images of one batch."""
        epochs, places = np.divmod(np.arange(step * self.size, (step + 1) * self.size), len(self.rows))
        return np.concatenate(
            [self._shuffle(int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
        )

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return uint8 images, their class probabilities and their weights."""
        how, chosen = self.how, self.indices(step)
        rng = np.random.default_rng([self.seed, 1, step])
        batch = augment.crop([self.pixels[index] for index in chosen.tolist()], self.pixels.rule, how, rng)
        targets = np.zeros((self.size, len(self.class_weights)), "float32")
        targets[np.arange(self.size), self.pixels.images.labels[chosen]] = 1
        if how.color_noise:
            augment.add_color_noise(batch, self.color_axes, how.color_noise, rng)
        augment.distort(batch, how, rng)
        augment.erase(batch, how.erase, rng)
        if rng.random() < how.mix:
            augment.mix(batch, targets, rng)
        return batch, targets, (targets * self.class_weights).sum(axis=1)
