"""Telling one class that is spelled in two ways from two classes."""

import re
from decimal import Decimal
from itertools import permutations
from unicodedata import normalize

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0*")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]\d{1,3})?")  # without the sign, 4e01 is a code
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_NO_NUMBER = ("nan", "n/a", "null", "inf", "-inf", "?")
_STRAY_MARKS = ' .,;:!?*"`'
_TYPO_ROWS, _TYPO_LETTERS, _TYPO_CLASSES = 2, 6, 100


def equal_numbers(names: tuple[str, ...]) -> dict[str, str]:
    """Return the plain name for each class such as 1.0 whose number is also a class in another form."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(found[1] if (found := _WHOLE_NUMBER.fullmatch(name)) else name, []).append(name)
    return {name: plain for plain, alike in spellings.items() if len(alike) > 1 for name in alike}


def check_classes(images: ImageSet) -> None:
    """Refuse a class without images, and one that is another class misspelled."""
    if empty := [name for name, size in zip(images.class_names, images.counts(), strict=True) if not size]:
        raise InputError(
            f"{images.name} has no images of {some(empty)}. "
            "Add some, remove the folder, or drop it with --label-map."
        )
    spellings: dict[str | Decimal, str] = {}
    for name in images.class_names:
        if (other := spellings.setdefault(_plain(name, typed=bool(images.tables)), name)) != name:
            raise InputError(
                f"{images.name} has both {other!r} and {name!r}. Spell them alike, or merge or rename them "
                "with --label-map."
            )
    if images.tables:
        _check_missing_values(images)
    if images.tables and len(images.class_names) <= _TYPO_CLASSES:
        _check_typos(images)


def _plain(name: str, typed: bool) -> str | Decimal:
    """Return what two spellings of a class share. A, a, A+ and A- differ, as do tilt_-5 and tilt_5."""
    if typed and _NUMBER.fullmatch(name):
        return Decimal(name)
    plain = " ".join(normalize("NFKC", name).casefold().split())
    if len(name) == 1:
        return name
    bare = re.sub(r"(?<=[^\W\d_])(?:[ _-]+(?=[^\W\d_])|[ _-](?=\d))", "", plain.strip(_STRAY_MARKS))
    return bare if len(bare) > 1 else plain


def _check_missing_values(images: ImageSet) -> None:
    """Refuse a spreadsheet's #N/A, and NaN or the like among classes that are numbers."""
    words = [name for name in images.class_names if not _NUMBER.fullmatch(name)]
    among_numbers = len(words) == 1 and len(images.class_names) > 2
    for name in words:
        if _CELL_ERROR.fullmatch(name) or (among_numbers and name.lower() in _NO_NUMBER):
            raise InputError(
                f"{images.name} has the label {name!r}, which stands for a missing value. "
                "Fill those rows in, or drop or rename it with --label-map."
            )


def _check_typos(images: ImageSet) -> None:
    sizes = dict(zip(images.class_names, images.counts().tolist(), strict=True))
    for rare, usual in permutations(sizes, 2):
        if sizes[rare] <= _TYPO_ROWS and sizes[usual] >= 4 * sizes[rare] and _one_slip_apart(rare, usual):
            raise InputError(
                f"{images.name} has {count(sizes[usual])} of {usual!r} and {sizes[rare]} of {rare!r}. "
                "Spell them alike, or merge or rename them with --label-map."
            )


def _one_slip_apart(one: str, other: str) -> bool:
    """Whether two names differ by one letter that is added, changed or moved within a long word.

    A leading "a" is no slip: `atypical` is the opposite of `typical`.
    """

    def shortened(name: str) -> set[str]:
        long_words = re.finditer(rf"(?=[a-z]{{{_TYPO_LETTERS}}})a?([a-z]+)", name)
        return {name, *(name[:at] + name[at + 1 :] for word in long_words for at in range(*word.span(1)))}

    return not shortened(one.casefold()).isdisjoint(shortened(other.casefold()))
