"""The images of a run: checked, divided and decoded, once for any number of runs."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.audit import AUDIT_LIMIT, audit, fingerprint
from kerasrepr.data.cache import PixelCache
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.resize import center_view
from kerasrepr.data.splits import divide, per_class
from kerasrepr.errors import InputError
from kerasrepr.evaluation.overlap import TrainingSet
from kerasrepr.info import ResizeRule
from kerasrepr.models.inference import forward

log = logging.getLogger(__name__)


class Material:
    """An image set on its way into training. `prepare` sets the attributes.

    Attributes:
        pixels: The decoded images.
        division: Which images train, validate and test.
        digests: A hash of each file, or "" where the set is too large to audit.
        fingerprint: Changes when a file, label, group or split does.
    """

    def __init__(self, images: ImageSet, skip_unreadable: bool = False) -> None:
        self.images, self.skip_unreadable = images, skip_unreadable
        self._prepared_for: tuple[ResizeRule, float] | None = None

    @cached_property
    def typical_side(self) -> float:
        """The median shorter side, from a sample of the images."""
        sides = []
        for index in np.unique(np.linspace(0, len(self.images) - 1, 25).astype(int)):
            with suppress(InputError, OSError):  # the audit names these, with all the others
                sides.append(min(self.images.image(index).shape[:2]))
        return float(np.median(sides or [0]))

    def prepare(self, rule: ResizeRule, zoom: float, fill: bool) -> None:
        """Audit and divide the images. With `fill`, the audit's decoding also fills the cache."""
        if self._prepared_for == (rule, zoom):
            return
        images = self.images
        self.pixels = PixelCache(images, rule, zoom)

        def keep(index: int, image: np.ndarray) -> None:
            if fill and (images.splits is None or images.splits[index] == "train"):
                self.pixels.add(index, image)

        if len(images) <= AUDIT_LIMIT or self.skip_unreadable:
            found = audit(images, visit=keep)
            self.digests, self.fingerprint = found.digests, found.fingerprint
        else:
            log.info(
                f"With over {AUDIT_LIMIT:,} images, files are not checked first, and a bad one stops the "
                "run. `kerasrepr inspect` checks them all."
            )
            found = None
            self.digests, self.fingerprint = np.full(len(images), ""), fingerprint(images, images.paths)
        self.division = divide(images, found, skip_unreadable=self.skip_unreadable)
        for note in self.division.notes:
            log.info(note)
        self._prepared_for = rule, zoom

    def splits(self, images_per_class: int | None, seed: int) -> dict[str, np.ndarray]:
        """Return the images of "train", "val" and "test", with only that many of each class in "train"."""
        rows = self.division.train
        if images_per_class is not None:
            rows = rows[per_class(self.images.take(rows), images_per_class, seed)]
        return {"train": rows, "val": self.division.val, "test": self.division.test}

    def unseen(self, rows: np.ndarray, split: str, earlier: TrainingSet) -> np.ndarray:
        """Return those of `rows` that did not train the starting weights, unless that leaves none."""
        paths = self.images.paths[rows]
        seen = np.fromiter((earlier.holds(path, self.images.read(path)) for path in paths), bool, len(rows))
        if not seen.any():
            return rows
        if seen.all():
            log.warning(f"Every {split} image trained the starting weights, so its score will be too high.")
            return rows
        log.warning(f"Left out {seen.sum():,} of {len(rows):,} {split} images, which trained the weights.")
        return np.asarray(rows[~seen])

    def validator(self, model: keras.Model, rows: np.ndarray, most: int) -> Callable[[], dict[str, float]]:
        """Return a function that scores the model as it stands, on a fixed sample of `rows`."""
        rows = np.random.default_rng(0).permutation(rows)[:most]
        views = np.stack(
            list(
                threaded_map(
                    lambda row: center_view(self.images.image(row), self.pixels.rule), rows, chunk=32
                )
            )
        )
        labels, call = self.images.labels[rows], forward(model)
        size = 250 if views.shape[1] <= 64 else 50

        def validate() -> dict[str, float]:
            answers = np.concatenate(
                [call(views[start : start + size]) for start in range(0, len(rows), size)]
            )
            right = np.maximum(answers[np.arange(len(rows)), labels], 1e-7)
            return {
                "val_loss": float(-np.log(right).mean()),
                "val_accuracy": float((answers.argmax(axis=1) == labels).mean()),
            }

        return validate
