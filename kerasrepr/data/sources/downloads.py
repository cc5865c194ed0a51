"""Folders whose labels are in tables that lie there, as Kaggle, Roboflow and Hugging Face hand them out."""

import logging
from pathlib import Path

from kerasrepr.data import spreadsheet
from kerasrepr.data.imageset import SPLITS, ImageSet
from kerasrepr.data.sources import folders, label_table
from kerasrepr.data.sources.columns import Columns, find_table
from kerasrepr.data.sources.label_table import TableOptions
from kerasrepr.data.sources.names import PATIENT_FOLDER, is_never_a_class, is_storage, split_in, words
from kerasrepr.data.wording import some
from kerasrepr.errors import InputError

logger = logging.getLogger(__name__)

_NOT_LABELS = frozenset(["submission", "predictions", "suspects", "split", "history"])
"""Words in the names of tables that hold guesses or records."""


def load(root: Path, options: TableOptions) -> ImageSet:
    """Read a folder by its class folders or, if those are not classes, by its tables."""
    parts = folders.split_folders(root)
    tables = dict.fromkeys(_tables_in(root), "")
    tables |= {path: split for split, folder in parts for path in _tables_in(folder)}
    if not tables:
        return folders.load(root)
    places = [folder for _, folder in parts if folders.subfolders(folder)] or [root]
    names = {folder.name for place in places for folder in folders.subfolders(place)}
    if _are_classes(names) and not options.columns and not options.image_folder:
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


def _are_classes(names: set[str]) -> bool:
    """Whether folders are named as classes, and not as places to keep files or as patients."""
    telling = [name for name in names if not is_storage(name) and not PATIENT_FOLDER.match(name)]
    return len(telling) > 1 and not any(map(is_never_a_class, names))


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

    def stem(file: str) -> str:
        return file.replace("\\", "/").rpartition("/")[2].partition(".")[0]

    by_stem = {stem(cell): label for cell, label in labels.items()}
    pairs = {
        (folder, by_stem.get(stem(file))) for file, folder in zip(images.paths, images.labels, strict=True)
    }
    pairs = {(folder, label) for folder, label in pairs if label}
    named = {spreadsheet.key(label) for label in by_stem.values()} & set(
        map(spreadsheet.key, images.class_names)
    )
    crossed = len(pairs) > max(len({folder for folder, _ in pairs}), len({label for _, label in pairs}))
    if crossed and not named and len(by_stem) == len(labels):
        raise InputError(
            f"{path} labels the images otherwise than the folders {some(images.class_names)} do. "
            "Pass that file to use its labels, or move it away to use the folders'."
        )
    logger.info("The classes are the folders. Not used: %s.", path)
