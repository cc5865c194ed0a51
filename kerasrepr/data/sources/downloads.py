"""Folders whose labels are in tables that lie there, as Kaggle, Roboflow and Hugging Face hand them out."""

import logging
from collections import Counter
from pathlib import Path

from kerasrepr.data import spreadsheet
from kerasrepr.data.imageset import SPLITS, ImageSet
from kerasrepr.data.sources import folders, label_table
from kerasrepr.data.sources.columns import Columns, find_table
from kerasrepr.data.sources.label_table import TableOptions
from kerasrepr.data.sources.names import Paths, are_classes, is_never_a_class, split_in, words
from kerasrepr.data.wording import some
from kerasrepr.errors import InputError

logger = logging.getLogger(__name__)

_NOT_LABELS = frozenset(["submission", "predictions", "suspects", "split", "history"])
"""Words in the names of tables that hold guesses or records."""

_MOVED = 0.1
"""A table that disagrees with the folders on no more than this share of the images is their old listing."""


def load(root: Path, options: TableOptions) -> ImageSet:
    """Read a folder by its class folders or, if those are not classes, by its tables."""
    parts = folders.split_folders(root)
    tables = dict.fromkeys(_tables_in(root), "")
    tables |= {path: split for split, folder in parts for path in _tables_in(folder)}
    if not tables:
        return folders.load(root)
    places = [folder for _, folder in parts if folders.subfolders(folder)] or [root]
    names = {folder.name for place in places for folder in folders.subfolders(place)}
    if are_classes(names) and not options.columns and not options.image_folder:
        images = folders.load(root)
        for path in tables:
            _refuse_other_labels(images, path)
        return images
    labelled = {path: split for path, split in tables.items() if _labels(path, options)}
    if not labelled:
        return _without_labels(root, list(tables), names, options)
    if len(labelled) > 1:
        labelled = {path: split or split_in(path.stem) for path, split in labelled.items()}
        if "" in labelled.values() or len(set(labelled.values())) < len(labelled):
            raise InputError(
                f"{root} has no class folders, and several tables: {some(map(str, labelled))}. "
                "Pass the one that holds the labels."
            )
        labelled = dict(sorted(labelled.items(), key=lambda table: SPLITS.index(table[1])))
    logger.info("Taking the labels from %s.", some(map(str, labelled)))
    return label_table.load(str(root), labelled, options)


def _tables_in(folder: Path) -> list[Path]:
    files = (entry for entry in folders.entries(folder) if entry.name.lower().endswith(spreadsheet.SUFFIXES))
    return [
        Path(file)
        for file in files
        if file.is_file() and not file.name.startswith("~$") and _NOT_LABELS.isdisjoint(words(file.name))
    ]


def _labels(path: Path, options: TableOptions) -> dict[str, str]:
    """Return the label for each file that a table names, or nothing if it has no such columns."""
    table = find_table(spreadsheet.Spreadsheet(path), options.columns)
    if not table or not table[1]:
        return {}
    try:
        columns = Columns(table, path, options.columns)
        if not any(columns.roles.get("label", ())):
            columns.labels(options.positive)
        return dict(zip(columns.roles["path"], columns.roles["label"], strict=True))
    except (InputError, KeyError):  # such as a list of test images, or of patients
        return {}


def _without_labels(root: Path, tables: list[Path], names: set[str], options: TableOptions) -> ImageSet:
    """Read folders such as `part1` or `case2` as classes after all, or else name the table."""
    if len(names) > 1 and not options.columns and not any(map(is_never_a_class, names)):
        return folders.load(root)
    raise InputError(f"{root} has no class folders. If {tables[0]} holds the labels, pass that file.")


def _refuse_other_labels(images: ImageSet, path: Path) -> None:
    """Refuse folders that only store the images: the table's labels cut across them."""
    try:
        labels = _labels(path, TableOptions())
    except InputError:
        labels = {}
    found = zip(map(str, images.labels), _label_of_each(images.paths, labels), strict=True)
    pairs = Counter(pair for pair in found if pair[1])
    named = not set(map(spreadsheet.key, labels.values())).isdisjoint(
        map(spreadsheet.key, images.class_names)
    )
    # The most images that agree, if each folder stands for one label or each label for one folder.
    rising = pairs.most_common()[::-1]
    agreeing = max(sum({pair[side]: number for pair, number in rising}.values()) for side in (0, 1))
    if agreeing < (1 - _MOVED) * pairs.total() and not named:
        raise InputError(
            f"{path} labels the images otherwise than the folders {some(images.class_names)} do. "
            "Pass that file to use its labels, or move it away to use the folders'."
        )
    logger.info("The classes are the folders. Not used: %s.", path)


def _label_of_each(paths: Paths, labels: dict[str, str]) -> list[str]:
    """Return the label of the row with each file's name, or with its folder too where names recur."""

    def by_ending(files: Paths, depth: int) -> dict[str, str]:
        endings = ["/".join(file.replace("\\", "/").split("/")[-depth:]) for file in files]
        endings = [
            end.rpartition(".")[0] if end.lower().endswith(folders.SUFFIXES) else end for end in endings
        ]
        times = Counter(endings)
        return {end: file for end, file in zip(endings, files, strict=True) if times[end] == 1}

    found: dict[str, str] = {}
    for depth in (1, 2) if labels else ():
        rows = by_ending([*labels], depth)
        found |= {path: labels[rows[end]] for end, path in by_ending(paths, depth).items() if end in rows}
    return [found.get(path, "") for path in paths]
