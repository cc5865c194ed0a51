"""The unlabelled images of `--target`."""

import logging
import math
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from kerasrepr.data import ImageSet, load_images, spreadsheet
from kerasrepr.data.audit import AUDIT_LIMIT, audit, fingerprint
from kerasrepr.data.batches import Batches
from kerasrepr.data.cache import PixelCache, kept_shape
from kerasrepr.data.imageset import split_named, texts
from kerasrepr.data.joining import joined
from kerasrepr.data.linking import merged, numbered
from kerasrepr.data.loading import with_masks_and_groups
from kerasrepr.data.sources import folders, ilsvrc, label_table, outputs, ph2
from kerasrepr.data.wording import count
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.info import ResizeRule
from kerasrepr.training.recipe import Recipe

log = logging.getLogger(__name__)

_TABLES = (*spreadsheet.SUFFIXES, ".txt")
_NOT_PICTURES = frozenset(["mask", "masks", "labels", "annotations"])


def load_unlabelled(source: StrPath | ImageSet) -> ImageSet:
    """List any SOURCE, or a folder or table without labels, as one class. Splits and groups are kept."""
    images = source if isinstance(source, ImageSet) else _read(str(source))
    return replace(images, labels=np.zeros(len(images), np.int64), class_names=("",), synsets=(), columns={})


def _read(source: str) -> ImageSet:
    path = Path(source).expanduser()
    if source and path.is_dir() and not ph2.matches(path):
        images = _read_folder(path) or ilsvrc.load(path)
        if not images:
            raise InputError(f"{path} holds no images. Give --target a folder of images, or a table of them.")
    elif path.is_file() and path.suffix.lower() in _TABLES:
        images = label_table.load(source, {path: ""}, label_table.TableOptions(labelled=False))
    else:
        return load_images(source)
    return with_masks_and_groups(images)


def _read_folder(root: Path) -> ImageSet:
    """Take the images at any depth, less masks and the plots of runs. A folder may name their split."""

    @cache
    def split_of(folder: str) -> str:
        parts = Path(folder).relative_to(root).parts
        if outputs.in_default_place(folder, root) or not _NOT_PICTURES.isdisjoint(map(str.lower, parts)):
            log.warning(f"Not used: {folder}, which holds masks or kerasrepr's results.")
            return ""
        return next((split for split in map(split_named, parts) if split in ("val", "test")), "train")

    paths = list(folders.walk(root))
    splits = texts(split_of(path.rpartition(os.sep)[0]) for path in paths)
    return ImageSet.from_names(str(root), paths, [""] * len(paths), splits=splits).take(splits != "")


@dataclass(frozen=True, eq=False)
class Target:
    """Checked and decoded images to learn from without their labels.

    Attributes:
        pixels: The images, all of one class.
        rows: Those of them to train on, in an order that does not depend on any label or folder.
        digests: A hash of each of those, or "" where the set is too large to audit.
        fingerprint: Changes when one of those does.
    """

    pixels: PixelCache
    rows: np.ndarray
    digests: np.ndarray
    fingerprint: str

    @property
    def images(self) -> ImageSet:
        return self.pixels.images.take(self.rows)

    def batches(self, recipe: Recipe, seed: int) -> Batches:
        """Return batches like the labelled ones. Another seed keeps the two streams' crops apart."""
        return Batches(self.pixels, self.rows, recipe.batch_size, recipe, seed + 2**31)


def target_pixels(images: ImageSet, used: int, rule: ResizeRule, zoom: float) -> PixelCache:
    side = round((rule.resize or 1) * zoom)
    return PixelCache(images, rule, zoom, needed=3 * used * math.prod(kept_shape((side, side), rule, zoom)))


def choose_target(
    source: StrPath | ImageSet,
    rule: ResizeRule,
    zoom: float,
    held_out: ImageSet,
    skip_unreadable: bool = False,
) -> Target:
    """Check a source's images, and choose those that a run may learn from.

    Args:
        source: As `load_unlabelled` takes it. Its own validation and test splits are left out.
        rule: The model's.
        zoom: The recipe's.
        held_out: The run's validation and test images. Their copies and groups are left out too.
        skip_unreadable: Leave out damaged images, rather than stop.
    """
    images = replace(load_unlabelled(source), pixel_range=held_out.pixel_range)
    own = np.ones(len(images), bool) if images.splits is None else images.splits == "train"
    if not own.any():
        raise InputError(
            f"The target {images.name} has no images outside its val and test splits, which are never "
            "trained on. Give --target other images."
        )
    total = int(own.sum())
    pixels = target_pixels(images, total, rule, zoom)

    def keep(index: int, image: np.ndarray, file: bytes) -> None:
        if index < len(images) and own[index]:
            pixels.add(index, image, file)

    both = joined(images, load_unlabelled(held_out))
    usable = np.pad(own, (0, len(held_out)))
    reserved = ~usable
    if max(len(images), len(held_out)) <= AUDIT_LIMIT or skip_unreadable:
        found = audit(both, keep=keep)
        unreadable = {row: message for row, message in found.unreadable.items() if usable[row]}
        if not skip_unreadable:
            replace(found, unreadable=unreadable).require_readable()
        usable[list(unreadable)] = False
        keys, clusters, digests = found.digests, found.clusters, found.digests
    else:
        log.info(
            f"With over {AUDIT_LIMIT:,} images, the target is not checked first: a bad file stops the "
            "run, and a copy of a held-out image goes unnoticed. --skip-unreadable checks them."
        )
        keys = texts(os.path.abspath(path) for path in (*images.paths, *held_out.paths))  # noqa: PTH100
        clusters = merged(numbered(keys), numbered(() if both.groups is None else both.groups))
        digests = np.full(len(keys), "")
    leaks = usable & np.isin(clusters, clusters[reserved])

    reasons = {
        "in the target's own val or test split": len(images) - total,
        "unreadable": total - int(usable.sum()),
        "held out, or with a copy or its group held out": int(leaks.sum()),
    }
    notes = [f"Left out {count(n, 'target image')}: {reason}." for reason, n in reasons.items() if n]
    if not len(rows := np.flatnonzero(usable & ~leaks)):
        raise InputError(f"No image of {images.name} remains. {' '.join(notes)} Give another --target.")
    for note in notes:
        log.info(note)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    plain = replace(images.take(rows), splits=None, groups=None)
    return Target(pixels, rows, digests[rows], fingerprint(plain, keys[rows]))
