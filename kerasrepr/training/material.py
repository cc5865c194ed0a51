"""The images of a run: checked, divided and decoded, once for any number of runs."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from kerasrepr.data import ImageSet, dicom
from kerasrepr.data.audit import AUDIT_LIMIT, audit, fingerprint
from kerasrepr.data.cache import PixelCache, kept_shape
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.splits import divide, per_class
from kerasrepr.errors import InputError
from kerasrepr.evaluation.overlap import TrainingSet
from kerasrepr.info import PixelRange, ResizeRule

log = logging.getLogger(__name__)


class Material:
    """An image set on its way into training. `prepare` sets the attributes.

    Attributes:
        pixels: The decoded images.
        division: Which images train, validate and test.
        digests: A hash of each file, or "" where the set is too large to audit.
        fingerprint: Changes when a file, label, group or split does.
        pinned: Splits that are already decided, by images per class and seed.
        unscored: Images that no run is scored on, such as those that trained a teacher which some runs have.
    """

    def __init__(self, images: ImageSet, skip_unreadable: bool = False) -> None:
        self.images, self.skip_unreadable = images, skip_unreadable
        self.pinned: dict[tuple[int | None, int], dict[str, np.ndarray]] = {}
        self.unscored: TrainingSet | None = None
        self._prepared_for: tuple[ResizeRule, float] | None = None

    @cached_property
    def _sample_shapes(self) -> list[tuple[int, ...]]:
        shapes = []
        for index in np.unique(np.linspace(0, len(self.images) - 1, 25).astype(int)):
            with suppress(InputError, OSError):  # the audit names these, with all the others
                shapes.append(self.images.image(index).shape[:2])
        return shapes

    @property
    def typical_side(self) -> float:
        """The median shorter side, from a sample of the images."""
        return float(np.median([min(shape) for shape in self._sample_shapes] or [0]))

    def prepare(self, rule: ResizeRule, zoom: float, fill: bool) -> None:
        """Audit and divide the images. With `fill`, the audit's decoding also fills the cache."""
        if self._prepared_for == (rule, zoom):
            return
        images = self.images = replace(self.images, pixel_range=None)  # the range follows from the division
        areas = [math.prod(kept_shape(shape, rule, zoom)) for shape in self._sample_shapes]
        needed = 3 * len(images) * int(np.median(areas or [0])) if fill else 0
        self.pixels, self._needed = PixelCache(images, rule, zoom, needed=needed), needed

        def keep(index: int, image: np.ndarray, file: bytes) -> None:
            if fill and (images.splits is None or images.splits[index] == "train"):
                self.pixels.add(index, image, file)

        if len(images) <= AUDIT_LIMIT or self.skip_unreadable:
            found = audit(images, keep=keep)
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

    def rescale(self, pixel_range: PixelRange | None) -> None:
        """After `prepare`, decode deep images by this range."""
        if pixel_range != self.images.pixel_range:
            self.images = replace(self.images, pixel_range=pixel_range)
            self.pixels = PixelCache(self.images, self.pixels.rule, self.pixels.zoom, needed=self._needed)

    def matches(self, stored: str) -> bool:
        """Return whether a run's fingerprint is of these images. Release 0.1's hashed DICOM IDs too."""
        keys = self.digests if self.digests[0] else self.images.paths
        return stored == self.fingerprint or stored == fingerprint(dicom.identified(self.images), keys)

    def splits(self, images_per_class: int | None, seed: int) -> dict[str, np.ndarray]:
        """Return the images of "train", "val" and "test", with only that many of each class in "train"."""
        if pinned := self.pinned.get((images_per_class, seed)):
            return dict(pinned)
        rows = self.division.train
        if images_per_class is not None:
            rows = rows[per_class(self.images.take(rows), images_per_class, seed)]
        scored = {"val": self.division.val, "test": self.division.test}
        if self.unscored:
            scored = {split: self.unseen(chosen, split, self.unscored) for split, chosen in scored.items()}
        return {"train": rows, **scored}

    def unseen(self, rows: np.ndarray, split: str, earlier: TrainingSet) -> np.ndarray:
        """Return those of `rows` that did not train the earlier model, unless that leaves none."""

        def is_seen(path: str) -> bool:
            return earlier.holds(path, self.images.read(path) if earlier.by_content else b"")

        seen = np.fromiter(threaded_map(is_seen, self.images.paths[rows], chunk=64), bool, len(rows))
        if not seen.any():
            return rows
        if seen.all():
            log.warning(f"Every {split} image trained the weights or teacher, so its score will be too high.")
            return rows
        log.warning(
            f"Left out {seen.sum():,} of {len(rows):,} {split} images, which trained the weights or teacher."
        )
        return np.asarray(rows[~seen])
