"""Splits that keep copies of an image, and the images of one group, on one side."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kerasrepr.data.audit import Audit
from kerasrepr.data.audit.names import namesakes
from kerasrepr.data.dicom import identified
from kerasrepr.data.holdout import hold_out
from kerasrepr.data.imageset import SPLITS, ImageSet, texts
from kerasrepr.data.linking import merged, numbered
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError


@dataclass(frozen=True, eq=False)
class Division:
    """The trainer's split.

    Attributes:
        train, val, test: Indices into the image set, ascending. `test` is empty unless the source has one.
        left_out: The indices of the images in none of the three, by reason.
        notes: Sentences for the user, on what was held out and left out.
    """

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    left_out: dict[str, np.ndarray]
    notes: tuple[str, ...]


def divide(
    images: ImageSet, audit: Audit | None, *, skip_unreadable: bool = False, seen: np.ndarray | None = None
) -> Division:
    """Use the source's splits, and hold out a tenth of the training images of each class that `val` lacks.

    A supplied test split loses only its unreadable images, and a publisher's `val` gains none, so scores
    stay comparable with others'.
    Without an audit, file names stand in for content: only groups and namesakes are kept together.

    `seen` marks the images that trained the weights or the teacher. They, their copies and their groups may
    be trained on, and are never held out.
    """
    supplied = texts(["train"]).repeat(len(images)) if images.splits is None else images.splits
    train, val, test = (supplied == split for split in SPLITS)
    _check_classes(images, train)
    left_out: dict[str, np.ndarray] = {}

    def leave_out(reason: str, chosen: np.ndarray) -> None:
        if len(indices := np.flatnonzero(chosen & (train | val | test))):
            left_out[reason] = indices
            train[indices] = val[indices] = test[indices] = False

    everything = np.arange(len(images))
    if audit:
        if not skip_unreadable:
            audit.require_readable()
        leave_out("unreadable", np.isin(everything, list(audit.unreadable)))
        leave_out("in training, and also under another label", train & np.isin(everything, audit.conflicts))
        clusters = audit.clusters
    else:
        clusters = namesakes(images)
        if images.groups is not None:
            clusters = merged(clusters, numbered(images.groups))
    tie = "a copy" if images.groups is None else "a copy or its group"
    leave_out(f"in training, with {tie} in test", train & np.isin(clusters, clusters[test]))
    leave_out(f"in validation, with {tie} in test", val & np.isin(clusters, clusters[test]))
    leave_out(f"in training, with {tie} in validation", train & np.isin(clusters, clusters[val]))
    spent = np.zeros(len(images), bool) if seen is None else np.isin(clusters, clusters[seen])
    for split, chosen in (("validation", val), ("test", test)):
        leave_out(f"in {split}, but known to the weights or teacher", chosen & spent)
    notes = [f"Left out {count(len(indices))}: {reason}." for reason, indices in left_out.items()]
    if lost := sorted({*_absent(images, train)} - {*_absent(images, supplied == "train")}):
        raise InputError(
            f"No training image of {some(lost)} remains. {' '.join(notes)} "
            "Run `kerasrepr inspect` on the source to see the files."
        )

    rows = np.flatnonzero(train)
    lacking = ~np.isin(images.labels[rows], images.labels[val])
    is_published = images.declared_classes and val.any()
    if lacking.any() and not is_published:
        draws = np.where(spent, 1, _draws(images, audit, clusters))
        held = rows[hold_out(images.labels[rows], clusters[rows], draws[rows], lacking)]
        held = held[~spent[held]]
        if len(held):
            why = f", which had no image of {some(_gained(images, val, held))}" if val.any() else ""
            notes.append(f"Held out {count(len(held))} of {len(rows):,} for validation{why}.")
        train[held], val[held] = False, True
    if not val.any() and spent.any():
        raise InputError(
            f"Every image of {images.name} that could be held out trained the weights or teacher, or has a "
            "copy or a group that did, so no score would be honest. Add new images, or use another model."
        )
    if not val.any():
        raise InputError(
            f"{images.name} is too small to hold out validation images: "
            "a class needs two that are neither copies nor of one group."
        )
    for split, chosen in (("training", train), ("validation", val), ("test", test)):
        if chosen.any() and (missing := _absent(images, chosen)):
            notes.append(f"The {split} split has no image of {some(missing)}.")
    return Division(everything[train], everything[val], everything[test], left_out, tuple(notes))


def _absent(images: ImageSet, chosen: np.ndarray) -> list[str]:
    counts = np.bincount(images.labels[chosen], minlength=len(images.class_names))
    return [images.class_names[label] for label in np.flatnonzero(counts == 0)]


def _gained(images: ImageSet, val: np.ndarray, held: np.ndarray) -> list[str]:
    return [images.class_names[label] for label in np.setdiff1d(images.labels[held], images.labels[val])]


def _check_classes(images: ImageSet, train: np.ndarray) -> None:
    if len(images.class_names) < 2:
        raise InputError(
            f"{images.name} has one class, {some(images.class_names)}, and training needs two or more. "
            "Pass the folder that holds one folder for each class."
        )
    if not train.any():
        raise InputError(f"{images.name} has no training split. Add one, or pass a folder of class folders.")
    if not images.declared_classes and (missing := _absent(images, train)):
        raise InputError(
            f"{images.name} has no training image of {some(missing)}. "
            "Add some, or rename or drop the class with --label-map."
        )


def _hashes(keys: Iterable[str]) -> np.ndarray:
    """Return two independent 64-bit numbers for each key."""
    joined = b"".join(hashlib.sha256(key.encode(errors="surrogatepass")).digest()[:16] for key in keys)
    return np.frombuffer(joined, "<u8").reshape(-1, 2)


def _draws(images: ImageSet, audit: Audit | None, clusters: np.ndarray) -> np.ndarray:
    """Return a number in [0, 1) for each image, which depends only on what its cluster holds."""
    keys = audit.digests if audit else (path.rpartition(os.sep)[2] for path in images.paths)
    if (groups := identified(images).groups) is not None:
        keys = (group or key for group, key in zip(groups, keys, strict=True))
    # One hash elects a member and the other draws, so that large clusters are no likelier to draw low.
    election, draw = _hashes(keys).T
    order = np.lexsort((election, clusters))
    elected = order[np.searchsorted(clusters[order], clusters)]
    return draw[elected] / 2.0**64


def per_class(images: ImageSet, n: int, seed: int) -> np.ndarray:
    """Return the indices of `n` images of each class. With one seed, a larger `n` only adds to them.

    A class without images, as a publisher's list may have, is passed over.
    """
    present, counts = np.unique(images.labels, return_counts=True)
    if not 0 < n <= counts.min():
        raise InputError(
            f"Cannot take {n} per class: {images.class_names[present[counts.argmin()]]!r} has "
            f"{count(counts.min())} to train on. Choose --per-class from 1 to {counts.min()}."
        )
    order = np.lexsort((np.random.default_rng(seed).random(len(images)), images.labels))
    starts = np.cumsum(counts) - counts
    return np.sort(order[starts[:, None] + np.arange(n)], axis=None)


def folds(
    labels: np.ndarray,
    clusters: np.ndarray,
    folds: int,
    repeats: int,
    seed: int,
    class_names: Sequence[str] | None = None,
) -> np.ndarray:
    """Return each image's test fold in each repeat, with shape (repeats, images).

    Clusters stay whole. Largest first, each goes to the fold that holds least of its classes.
    """
    if folds < 2 or repeats < 1:
        raise InputError("Cross-validation needs at least 2 folds and 1 repeat.")
    classes, labels = np.unique(labels, return_inverse=True)
    clusters = np.unique(clusters, return_inverse=True)[1]
    members = np.zeros((clusters.max() + 1, len(classes)))
    np.add.at(members, (clusters, labels), 1)
    independent = np.count_nonzero(members, axis=0)
    if (fewest := independent.min()) < folds:
        label = classes[independent.argmin()]
        fix = f"Use --folds {fewest}, add" if fewest >= 2 else "Add"
        raise InputError(
            f"{folds} folds need {folds} independent groups in each class, and class "
            f"'{label if class_names is None else class_names[label]}' has {fewest} (copies of an image "
            f"count as one). {fix} images, or merge or drop the class with --label-map."
        )
    shares, sizes = members / members.sum(axis=0), members.sum(axis=1)
    rng = np.random.default_rng(seed)
    assigned = np.empty((repeats, len(members)), np.int64)
    for repeat in range(repeats):
        filled, totals = np.zeros((folds, len(classes))), np.zeros(folds)
        # The jitter keeps repeats apart even when every cluster has a size of its own.
        for cluster in np.argsort(-shares.max(axis=1) * rng.uniform(1, 3, len(members))):
            fold = np.argmin(filled @ shares[cluster] + 1e-9 * totals / len(labels) ** 2)
            filled[fold] += shares[cluster]
            totals[fold] += sizes[cluster]
            assigned[repeat, cluster] = fold
    return assigned[:, clusters]
