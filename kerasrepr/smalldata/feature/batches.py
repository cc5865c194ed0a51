"""Batches of a few classes with several images each."""

import numpy as np

from kerasrepr.data.batches import Batches
from kerasrepr.errors import InputError


class ClassBatches(Batches):
    """Each replica's rows hold P classes of K images, class after class. All classes are equally likely.

    K is larger than `class_size` where the classes are too few to fill the rows, and one larger for some
    where they do not divide evenly. A class of fewer than K images repeats them, with other augmentation.

    Args:
        plain: Gives the images, the batch size, the augmentation and the seed.
        class_size: The least K.
        replicas: The number of equal parts of a batch.
        least_classes: Refuse a batch whose parts have no room for this many.
    """

    def __init__(self, plain: Batches, class_size: int, replicas: int = 1, least_classes: int = 2) -> None:
        super().__init__(plain.pixels, plain.rows, plain.size, plain.how, plain.seed)
        self.members, self.replicas = by_class(plain), replicas
        rows = self.size // replicas
        if rows < least_classes * class_size:
            raise InputError(
                f"A batch of {self.size} has no room for {least_classes} classes of {class_size} images on "
                f"each device. Give a --batch-size of at least {replicas * least_classes * class_size}."
            )
        classes = min(rows // class_size, len(self.members))
        self.class_sizes = np.bincount(np.arange(rows) % classes)

    def indices(self, step: int) -> np.ndarray:
        rng, chosen = np.random.default_rng([self.seed, 3, step]), []
        for _ in range(self.replicas):
            classes = rng.choice(len(self.members), len(self.class_sizes), replace=False)
            for members, size in zip((self.members[at] for at in classes), self.class_sizes, strict=True):
                drawn = rng.choice(len(members), min(size, len(members)), replace=False)
                chosen.append(members[drawn[np.arange(size) % len(drawn)]])
        return np.concatenate(chosen)


def by_class(batches: Batches) -> list[np.ndarray]:
    """Return the training images of each class that has any."""
    labels = batches.pixels.images.labels[batches.rows]
    order = np.argsort(labels, kind="stable")
    return np.split(batches.rows[order], np.flatnonzero(np.diff(labels[order])) + 1)
