"""What a source holds and what is wrong with it, for `kerasrepr inspect`."""

from collections import Counter
from typing import Any

import numpy as np

from kerasrepr.data.audit import AUDIT_LIMIT, NEAR_LIMIT, Audit, audit
from kerasrepr.data.imageset import SPLITS, ImageSet
from kerasrepr.data.inventory import account_for_files
from kerasrepr.data.loading import Data, load_images
from kerasrepr.data.splits import divide
from kerasrepr.errors import InputError


def inspect_images(source: Data) -> dict[str, Any]:
    """Audit a source of any size, near copies included. The result is ready for JSON.

    `identical`, `near_copies`, `conflicts` and `across_splits` are lists of sets of paths. `files` counts
    the files that are used, masks, ignored and unreadable, and `ignored` lists those.
    """
    images = load_images(source)
    found = audit(images, near=True)
    splits = {name: counts for name in SPLITS if (counts := images.split(name).counts()).any()}
    sizes = found.sizes[found.sizes.any(axis=1)]
    by_area = sizes[np.argsort(sizes.prod(axis=1))].tolist()
    files = account_for_files(images, found.unreadable)
    return {
        "source": images.name,
        "images": len(images),
        "classes": {
            name: {"images": int(total), **{split: int(counts[label]) for split, counts in splits.items()}}
            for label, (name, total) in enumerate(zip(images.class_names, images.counts(), strict=True))
        },
        "groups": None if images.groups is None else len(set(images.groups) - {""}),
        "masks": 0 if images.masks is None else int((images.masks != "").sum()),
        "files": {fate: len(paths) for fate, paths in files.items()},
        "ignored": files["ignored"],
        "formats": dict(Counter(found.formats[found.sizes.any(axis=1)]).most_common()),
        "sizes": {"smallest": by_area[0], "median": by_area[len(sizes) // 2], "largest": by_area[-1]}
        if by_area
        else {},
        "independent": len(np.unique(found.clusters[found.sizes.any(axis=1)])),
        "unreadable": [
            {"path": images.paths[index], "reason": why} for index, why in found.unreadable.items()
        ],
        "identical": _sets(images, found.identical, np.arange(len(images))),
        "near_copies": _sets(images, found.copies, found.identical),
        "conflicts": _sets(images, found.identical, images.labels),
        "across_splits": [] if images.splits is None else _sets(images, found.clusters, images.splits),
        "training": _training(images, found),
        "fingerprint": found.fingerprint,
    }


def _sets(images: ImageSet, numbers: np.ndarray, differing: np.ndarray) -> list[list[str]]:
    """Return the sets of images that share a number and are not all alike in `differing`."""
    leaders = np.unique(numbers, return_index=True)[1]
    sets: dict[int, list[str]] = {}
    for index in np.flatnonzero(np.isin(numbers, numbers[differing != differing[leaders[numbers]]])):
        sets.setdefault(numbers[index], []).append(images.paths[index])
    return list(sets.values())


def _training(images: ImageSet, found: Audit) -> dict[str, Any]:
    """Return how `train` divides the images, or why it cannot."""
    try:
        division = divide(images, found, skip_unreadable=True)
    except InputError as error:
        return {"notes": [str(error)]}
    notes = list(division.notes)
    if found.unreadable:
        notes.append("It needs --skip-unreadable to start.")
    if len(images) > NEAR_LIMIT:
        unseen = "copies or unreadable files" if len(images) > AUDIT_LIMIT else "near copies"
        notes.append(f"At this size `train` does not look for {unseen}, so its split will differ from this.")
    return {**{split: len(getattr(division, split)) for split in SPLITS}, "notes": notes}
