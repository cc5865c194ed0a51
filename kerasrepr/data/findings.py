"""Tasks of some classes or findings against the rest, and labels that list several findings."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.spreadsheet import composed, key
from kerasrepr.errors import InputError, unknown

_LIST_MARKS = " []'\""


def _parts(name: str, separator: str) -> list[str]:
    return [bare for part in name.split(separator) if (bare := part.strip(_LIST_MARKS))]


def listed_findings(names: Collection[str], positive: Sequence[str] = ()) -> dict[str, list[str]] | None:
    """Return the findings in each label, if the labels are lists such as `Effusion|Mass`.

    `nevus, atypical` and `Animalia|Chordata` are single classes. A label is a list if its parts are also
    labels on their own, and the more usual the separator is in names, the more of that is asked.
    """
    for separator in "|;,+& ":
        parts = {name: _parts(name, separator) for name in names}
        alone = {found[0] for found in parts.values() if len(found) == 1}
        several = [found for found in parts.values() if len(found) > 1]
        composite = sum(map(alone.issuperset, several))
        if separator == " ":
            is_list = composite > max(1, len(several) / 2)
        elif separator == "|":
            is_list = bool(several and (alone or positive or len({*map(len, several)}) > 1))
        elif separator == ";" or all(re.fullmatch(r"\[.*\]", name) for name in names):
            is_list = any(not alone.isdisjoint(found) for found in several)
        else:
            is_list = composite > 0
        if is_list:
            return parts
    return None


def _asked(positive: Sequence[str], names: Collection[str]) -> list[str]:
    """Return the names that --positive gives, repeated or with commas between them, in their own order."""
    entries = map(composed, positive)
    asked = [part for entry in entries for part in ([entry] if entry in names else entry.split(","))]
    for name in (asked := [name if name in names else name.strip() for name in asked]):
        if name not in names:
            raise unknown("class", name, names)
    return [name for name in names if name in asked]


def with_one_finding(images: ImageSet, positive: Sequence[str], *, always: bool = False) -> ImageSet:
    """Where labels list findings, give each image a positive finding that it has, or else "not" them.

    With `always`, single labels are taken as findings too, to match another set that has lists.
    """
    findings = listed_findings(images.class_names, positive) if images.tables else None
    if findings is None and not always:
        return images
    findings = findings or {name: [name] for name in images.class_names}
    if not positive:
        example = max(findings, key=lambda name: len(findings[name]) > 1)
        raise InputError(
            f"In {images.name}, labels such as {example!r} list several findings, and an image can have only "
            f"one class. Pass --positive {findings[example][0]!r} for that finding against the rest, "
            "or give each combination a name with --label-map."
        )
    if set(positive) <= {name for name in findings if len(findings[name]) > 1}:
        return images  # a whole combination is asked for
    spread = Counter(finding for found in findings.values() for finding in found)
    asked = _asked(positive, sorted(spread))
    if alike := [
        (one, other) for one in asked for other in spread if one != other and key(one) == key(other)
    ]:
        raise InputError(f"{images.name} has both {alike[0][0]!r} and {alike[0][1]!r}. Spell them alike.")
    names = (f"not {' + '.join(asked)}", *asked)
    chosen = [
        next((names.index(finding) for finding in asked if finding in findings[name]), 0)
        for name in images.class_names
    ]
    return replace(images, labels=np.array(chosen)[images.labels], class_names=names, declared_classes=True)


def against_the_rest(names: Sequence[str], positive: Sequence[str]) -> dict[str, str]:
    """Return one of two new names for each class. The last is the positive one."""
    ill = _asked(positive, names)
    rest = [name for name in names if name not in ill]
    if not rest:
        raise InputError("--positive names every class. Leave at least one to be the negative class.")
    second = " + ".join(ill)
    first = rest[0] if len(rest) == 1 else f"not {second}"
    return {**dict.fromkeys(rest, first), **dict.fromkeys(ill, second)}


def as_two_classes(images: ImageSet, positive: Sequence[str]) -> ImageSet:
    """Merge the positive classes into the second class, and the rest into the first."""
    task = against_the_rest(images.class_names, positive)
    names = tuple(dict.fromkeys(task.values()))
    labels = np.array([names.index(task[name]) for name in images.class_names])[images.labels]
    return replace(images, labels=labels, class_names=names, synsets=(), declared_classes=False)
