"""Which images belong to one patient, by a table's ID columns and by their paths."""

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from kerasrepr.data.imageset import ImageSet, texts
from kerasrepr.data.linking import merged, numbered
from kerasrepr.data.sources.names import (
    PATIENT_FILE,
    PATIENT_FOLDER,
    shared_start,
    words,
)
from kerasrepr.data.spreadsheet import composed
from kerasrepr.data.wording import count

logger = logging.getLogger(__name__)

_NO_ID = frozenset(["", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"])


def is_part(kind: str) -> bool:
    """Whether a kind of ID names something that a patient may have several of."""
    return kind.startswith(("lesion", "case", "study", "exam", "slide", "video"))


def id_key(identifier: str) -> str:
    """Take P01, p01 and p1 as one patient: joining two by mistake is harmless, and dividing one is a leak."""
    plain = composed(identifier).casefold()
    return (
        ""
        if plain in _NO_ID
        else re.sub(r"(?<!\d)0+(?=\d)|(?<=\d)[.,]0+$|[ _-](?!\d)|(?<!\d)[ _-]", "", plain)
    )


def from_ids(columns: Mapping[str, Sequence[str]]) -> np.ndarray | None:
    """Return each row's group. Rows that share an ID in any column are one group.

    Args:
        columns: Each kind of ID, widest first. A group is named by the first ID that it has.
    """
    numbers: np.ndarray | None = None
    used: dict[str, list[str]] = {}
    people: list[str] = []
    for name in sorted(columns, key=is_part):
        keys = list(map(cache(id_key), cells := columns[name]))
        if not any(keys):
            continue
        if numbers is not None and (_only_counts(keys, numbers) or (is_part(name) and _shared(keys, people))):
            logger.info("Not grouping by %s, whose values recur from one group to the next.", name)
            continue
        if not is_part(name):
            people = [person or key for person, key in zip(people or keys, keys, strict=True)]
        numbers = numbered(keys) if numbers is None else merged(numbers, numbered(keys))
        used[name] = [cell if key else "" for cell, key in zip(cells, keys, strict=True)]
    if numbers is None:
        return None
    names: dict[int, str] = {}
    for column, cells in used.items():
        taken = set(map(id_key, names.values()))
        for number, cell in zip(numbers.tolist(), cells, strict=True):
            if cell and number not in names:
                names[number] = f"{column} {cell}" if id_key(cell) in taken else cell
    return texts(names.get(number, "") for number in numbers.tolist())


def _only_counts(keys: list[str], numbers: np.ndarray) -> bool:
    """Whether IDs start again in each group, as lesions 1, 2 and 3 of each patient, or are all the same."""
    pairs = {(key, number) for key, number in zip(keys, numbers.tolist(), strict=True) if key}
    spans = Counter(key for key, _ in pairs)
    divide_a_group = len(pairs) > len({number for _, number in pairs})
    return (divide_a_group or len(spans) == 1) and max(spans.values()) > max(2, (numbers.max() + 1) / 2)


def _shared(keys: list[str], people: list[str]) -> bool:
    """Whether most people share an ID with several others, as they do the number of a visit or a cohort."""
    pairs = set(filter(all, zip(keys, people, strict=False)))
    spans = Counter(key for key, _ in pairs)
    return len({person for key, person in pairs if spans[key] > 2}) > len({person for _, person in pairs}) / 2


def with_named_patients(images: ImageSet) -> ImageSet:
    """Add the groups that names such as `patient00012` in the paths give to those that the set has."""
    named = _ids_in_paths(images)
    if not named:
        return images
    known = {} if images.groups is None else {"group": images.groups.tolist()}
    groups = from_ids(known | named)
    assert groups is not None
    if images.groups is None or (groups != images.groups).any():
        example = next(filter(None, next(iter(named.values()))))
        logger.info(
            "Taking names such as %r in the paths as %s.", example, count(len({*groups} - {""}), "group")
        )
    return replace(images, groups=groups)


def _ids_in_paths(images: ImageSet) -> dict[str, list[str]]:
    """Return each image's ID for each word, such as "patient", that numbers folders or starts file names."""
    paths = images.paths.tolist()
    shared = shared_start(paths)  # what lies above all images is no one's ID
    class_words = {word for name in images.class_names for word in words(name)}

    @cache
    def in_folder(folder: str) -> dict[str, str]:
        matches = filter(None, map(PATIENT_FOLDER.match, Path(folder).parts))
        return {match[1].lower(): match[0] for match in matches}

    columns: dict[str, list[str]] = {}
    for row, path in enumerate(paths):
        folder, _, name = path[shared:].rpartition(os.sep)
        ids = in_folder(folder)
        # In a class `person`, the files person_1_a.jpg and so on are merely counted.
        if (match := PATIENT_FILE.match(name)) and match[1].lower() not in class_words:
            ids = {match[1].lower(): match[0], **ids}
        for word, identifier in ids.items():
            if word not in columns:
                columns[word] = [""] * len(paths)
            columns[word][row] = identifier
    classes = [images.class_names[label] for label in images.labels]
    return {
        word: ids for word, ids in columns.items() if len(set(ids)) > 1 and not _are_the_classes(ids, classes)
    }


def _are_the_classes(ids: list[str], classes: list[str]) -> bool:
    """Whether the IDs are the classes' names, or stand for the classes one to one."""
    pairs = set(zip(ids, classes, strict=True))
    if all(id_key(name).startswith(id_key(identifier)) for identifier, name in pairs):
        return True
    filled = [identifier for identifier, _ in pairs if identifier]
    return len(pairs) == len(set(classes)) and len(filled) == len(set(filled))
