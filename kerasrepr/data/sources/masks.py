"""Telling segmentation masks from the images that they lie among.

A name only makes a file a candidate: in photos of faces, `mask/1.jpg` is an image. A few candidates of each
naming scheme are therefore decoded, to see whether they are drawn in flat tones.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from kerasrepr.data.decode import decode
from kerasrepr.data.imageset import ImageSet, read_file, texts
from kerasrepr.data.sources.names import IMAGE_WORDS, MASK_WORDS, Paths, shared_start, words
from kerasrepr.data.wording import count
from kerasrepr.errors import InputError

logger = logging.getLogger(__name__)

_WORDS = "|".join(["ground[ _-]?truths?", *MASK_WORDS])
_IN_FOLDER = re.compile(rf"(?<![a-z])(?:{_WORDS})(?![a-z])")
_IN_NAME = re.compile(rf"^(?:{_WORDS})(?![a-z])[ _.-]*|[ _.-]*(?<![a-z])(?:{_WORDS})(?:[ _-]?\d)?$|masks?$")
_IMAGE_IN_NAME = re.compile(
    r"^(?:image|img)(?![a-z])[ _.-]*|[ _.-]+(?:image|img)$|\.(?:jpe?g|png|bmp|tiff?)$"
)
_ALSO_PICTURES = {"", "lesion", "roi"}
"""Marks that pictures bear too. Dark scans look flat, so such a file must be flatter than its image."""

_SAMPLE = 5
_FLAT, _NEARLY_FLAT, _SHADED = range(3)


class _Name(NamedTuple):
    """A path's parts. A mask shares its `place` and `base` with its image, and has a mark such as "seg"."""

    folder: str
    place: str
    folder_mark: str
    base: str
    mark: str
    suffix: str

    @classmethod
    def of(cls, path: str) -> "_Name":
        folder, _, name = path.lower().rpartition(os.sep)
        stem, _, suffix = name.rpartition(".") if "." in name else (name, "", "")
        mark = "".join(words(found[0])) if (found := _IN_NAME.search(stem)) else ""
        return cls(
            folder, *_read_folder(folder), _IMAGE_IN_NAME.sub("", _IN_NAME.sub("", stem)), mark, suffix
        )


@lru_cache(1024)
def _read_folder(folder: str) -> tuple[str, str]:
    """Return what `benign/images` and `benign/masks` share, and the word that marks the latter."""
    marks = _IN_FOLDER.findall(folder)
    shared = [word for word in re.findall(r"[^\W_]+", _IN_FOLDER.sub("", folder)) if word not in IMAGE_WORDS]
    return " ".join(shared), marks[-1] if marks else ""


class _Candidate(NamedTuple):
    """A possible mask and its image, as rows. `beside` says that it is named as a mask within its class."""

    mask: int
    image: int | None
    beside: bool


def with_masks(images: ImageSet) -> ImageSet:
    """Take the masks out of a set's images, and give each to its image."""
    if images.masks is not None:
        return images
    owners = find_masks(images.paths, images.labels)
    if not owners:
        return images
    masks = texts([""] * len(images))
    for mask, image in sorted(owners.items(), reverse=True):  # of several, the first stays
        if image is not None:
            masks[image] = images.paths[mask]
    logger.info("Taking %s as masks, such as %s.", count(len(owners), "file"), images.paths[min(owners)])
    kept = replace(images, masks=masks if masks.any() else None).take(~np.isin(range(len(images)), [*owners]))
    # A folder of nothing but masks was no class.
    remains = (kept.counts() > 0) | (images.counts() == 0)
    names = tuple(texts(images.class_names)[remains])
    return replace(kept, labels=(np.cumsum(remains) - 1)[kept.labels], class_names=names)


def is_mask_folder(name: str) -> bool:
    return bool(_IN_FOLDER.fullmatch(name.lower()))


def with_masks_apart(images: ImageSet, masks: Mapping[str, str]) -> ImageSet:
    """Give images the masks from a tree like theirs. Each comes under the path it would have among them."""

    def place(path: str) -> tuple[str, str]:
        name = _Name.of(path)
        return name.folder, name.base

    by_place = {place(path): mask for path, mask in reversed([*masks.items()])}  # of several, the first stays
    found = texts(by_place.get(place(path), "") for path in images.paths)
    return replace(images, masks=found) if found.any() else images


def find_masks(paths: Paths, labels: np.ndarray) -> dict[int, int | None]:
    """Return the row of each mask, with the row of its image if it has one."""

    @cache
    def look(row: int) -> tuple[int, tuple[int, ...]] | None:
        try:
            pixels = decode(read_file(paths[row]), paths[row])
        except (InputError, OSError):  # the audit names unreadable files
            return None
        return _shading(pixels), pixels.shape

    owners: dict[int, int | None] = {}
    for candidates in _candidates(list(paths), labels).values():
        paired = [candidate for candidate in candidates if candidate.image is not None]
        judged = paired or [candidate for candidate in candidates if candidate.beside]
        sample = judged[:: len(judged) // _SAMPLE + 1]
        if sum(_is_mask(candidate, look) for candidate in sample) > len(sample) / 2:
            owners |= {mask: image for mask, image, beside in candidates if beside or image is not None}
    return owners


def repeat_a_stem(paths: Paths) -> bool:
    """Whether two files differ only in their suffix, as an image and its mask may."""
    return len({path.rpartition(".")[0] for path in paths}) < len(paths)


def _candidates(paths: list[str], labels: np.ndarray) -> dict[tuple[str, ...], list[_Candidate]]:
    """Return the files that may be masks, by their naming scheme."""
    shared = shared_start(paths)
    names = [_Name.of(path[shared:]) for path in paths]
    in_folder, in_place, anywhere = defaultdict(list), defaultdict(list), defaultdict(list)
    for row, name in enumerate(names):
        if not name.mark:
            in_folder[name.folder, name.base].append(row)
        if not name.mark and not name.folder_mark:
            in_place[name.place, name.base].append(row)
            anywhere[name.base].append(row)

    schemes: dict[tuple[str, ...], list[_Candidate]] = defaultdict(list)
    for rows in in_folder.values():  # such as 001.png beside 001.bmp
        for mask, other in permutations(rows, 2) if len(rows) == 2 else ():
            if labels[mask] == labels[other]:
                schemes["suffix", names[mask].suffix, names[other].suffix].append(
                    _Candidate(mask, other, False)
                )
    with_images = {labels[row] for rows in anywhere.values() for row in rows}
    for row, name in enumerate(names):
        if not name.mark and not name.folder_mark:
            continue
        matches = in_folder.get((name.folder, name.base), []) if name.mark else []
        beside = bool(matches) or labels[row] in with_images
        elsewhere = anywhere.get(name.base, [])
        above = _read_folder(name.folder.rpartition(os.sep)[0])[0]  # for `lung masks` beside `images`
        matches = matches or in_place.get((name.place, name.base)) or in_place.get((above, name.base), [])
        if not matches and len(elsewhere) == 1:
            matches = elsewhere
        image = next((match for match in matches if not beside or labels[match] == labels[row]), None)
        if image is not None or name.folder_mark or name.mark.startswith("mask"):
            sure = beside and not {name.folder_mark, name.mark} <= _ALSO_PICTURES
            schemes["name", name.folder_mark, name.mark].append(_Candidate(row, image, sure))
    return schemes


def _is_mask(candidate: _Candidate, look: Callable[[int], tuple[int, tuple[int, ...]] | None]) -> bool:
    mask, image = look(candidate.mask), None if candidate.image is None else look(candidate.image)
    if mask is None:
        return candidate.beside and candidate.image is not None
    if candidate.beside:
        return mask[0] != _SHADED
    return image is not None and mask[0] < image[0] and mask[1] == image[1]


def _shading(pixels: np.ndarray) -> int:
    """Return whether an image has a few flat colours, those with blurred edges, or many."""
    step = max(pixels.shape) // 256 + 1
    sample = pixels[::step, ::step].reshape(-1, 3).astype(np.int32)
    areas = np.sort(np.unique(sample @ [1 << 16, 1 << 8, 1], return_counts=True)[1])
    if len(areas) <= 16:
        return _FLAT
    grey = sample.max(axis=1)
    two_tones = (grey < 24) | (grey > max(127, grey.max() - 32))  # as a JPEG keeps black and white
    return _NEARLY_FLAT if max(two_tones.mean(), areas[-8:].sum() / len(sample)) > 0.9 else _SHADED
