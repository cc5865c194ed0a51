"""Folders of class folders, with or without `train`, `val` and `test` above them."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from kerasrepr.data.decode.formats import HEAD_BYTES, format_of
from kerasrepr.data.imageset import SPLITS, ImageSet, split_named, texts
from kerasrepr.data.sources.masks import is_mask_folder, with_masks_apart
from kerasrepr.data.sources.names import IMAGE_WORDS, are_classes, is_never_a_class, is_storage, split_in
from kerasrepr.data.sources.outputs import DEFAULT_PLACES, only_results, own_pictures
from kerasrepr.data.spreadsheet import composed
from kerasrepr.data.wording import count, some
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath

logger = logging.getLogger(__name__)

PICTURES = (
    *(".jpeg", ".jpg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".jpe", ".jfif", ".avif", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".heic", ".heif"),
)
SUFFIXES = (*PICTURES, ".dcm", ".dicom", ".ima")
_COMMONEST = (".png", ".jpg", ".JPEG")
_HIDDEN = (
    ".",
    "__MACOSX",
    "__pycache__",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
)
_LITTER = ("Thumbs.db", "desktop.ini")


def entries(folder: StrPath) -> list[os.DirEntry[str]]:
    """Return what a folder holds, by name, less what operating systems leave there and kerasrepr's plots."""
    with os.scandir(folder) as found:
        named = {entry.name: entry for entry in found}
    plots = own_pictures(named)
    return [named[name] for name in sorted(named) if not name.startswith(_HIDDEN) and name not in plots]


def is_image(entry: os.DirEntry[str]) -> bool:
    """Judge by the suffix. Scanners and downloads leave none, or a number, so look inside those files."""
    if entry.name.lower().endswith(SUFFIXES):
        return not entry.is_dir()
    suffix = entry.name.partition(".")[2].rpartition(".")[2]
    if suffix.isalpha() or entry.name == "DICOMDIR" or not entry.is_file():
        return False
    kind = format_in(entry.path)
    # A camera's `.cr2` starts as a TIFF does, and `.jpg~` is a backup.
    return kind == "dicom" if any(map(str.isalpha, suffix)) else bool(kind)


def format_in(path: str) -> str:
    """Return a file's format by its first bytes, or "" if it is no image."""
    with Path(path).open("rb") as file:
        head = file.read(HEAD_BYTES)
    kind = format_of(head)
    is_text = head.isascii() and b"\0" not in head  # notes can start with "BM" or "P1" too
    return "" if kind in ("bmp", "ppm") and is_text else kind


def walk(folder: StrPath, above: tuple[Path, ...] = (), ignored: list[str] | None = None) -> Iterator[str]:
    """Yield the images at any depth under a folder, and add the other files to `ignored`.

    Links are followed, unless they lead back up.
    """
    real = Path(folder).resolve()
    if any(parent.is_relative_to(real) for parent in above):
        return
    for entry in entries(folder):
        # The first test only spares the call for the commonest files.
        if (entry.name.endswith(_COMMONEST) and entry.is_file()) or is_image(entry):
            yield entry.path
        elif entry.is_dir():
            yield from walk(entry.path, (*above, real), ignored)
        elif ignored is not None and entry.name not in _LITTER:
            ignored.append(entry.path)


def find_images(paths: Iterable[StrPath] | StrPath) -> list[str]:
    """Return the files given, and the images under the folders given."""
    found: list[str] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        images = list(walk(path)) if path.is_dir() else [str(path)]
        if not images:
            raise InputError(f"{path} holds no images.")
        found += images
    return found


def subfolders(folder: Path) -> list[Path]:
    inside = entries(folder)
    for entry in inside:
        if entry.is_symlink() and not Path(entry).suffix and not Path(entry).exists():
            raise InputError(f"{entry.path} is a link to nothing. Mend it or remove it.")
    return [Path(entry) for entry in inside if entry.is_dir()]


def _refuse_false_classes(root: Path, classes: list[Path]) -> None:
    """Refuse `images` beside `masks`, and splits under other names, such as `seg_train` and `seg_test`."""
    names = [folder.name for folder in classes]
    spelled = set(map(split_in, names))
    if "train" in spelled and spelled & {"val", "test"}:
        marked = "" not in spelled or all(map(subfolders, classes))
        if marked or all(is_storage(name) for name in names):
            raise InputError(
                f"{root} holds {some(names)}, which look like splits and not classes. Name them train, val "
                "and test, each with the class folders directly inside, or pass a table of path,label."
            )
    if len(names) > 1 and all(map(is_never_a_class, names)):
        raise InputError(
            f"{root} holds {some(names)}, which are not classes. Pass a table of path,label,mask."
        )


def split_folders(root: Path) -> list[tuple[str, Path]]:
    """Return the split folders in `root`, in the order train, val, test."""
    named = [(split_named(folder.name), folder) for folder in subfolders(root)]
    return [(split, folder) for split in SPLITS for name, folder in named if name == split]


def load(root: Path) -> ImageSet:
    top, masks = _images_and_masks(root)
    parts = []
    for split, folder in _parts(top):
        classes, more_masks = _images_and_masks(folder)
        parts.append((split, classes))
        masks |= more_masks
    images = from_classes(str(root), parts)
    return with_masks_apart(images, masks) if masks else images


def _parts(root: Path) -> list[tuple[str, Path]]:
    """Return each split with its folder of classes. Without splits, that is the root."""
    parts = split_folders(root)
    others = [folder.name for folder in subfolders(root) if not split_named(folder.name)]
    # A `train` folder without class folders may itself be a class, of locomotives.
    if any(subfolders(folder) for _, folder in parts):
        if others:
            logger.warning("%s is read by its split folders. Not used: %s.", root, some(others))
        return parts
    return parts if parts and not others else [("", root)]


def _images_and_masks(folder: Path) -> tuple[Path, dict[str, str]]:
    """Return where the classes are, and any masks that are kept apart, as in `images/cat` and `masks/cat`."""
    inside = subfolders(folder)
    trees = [sub for sub in inside if is_mask_folder(sub.name)]
    others = [sub for sub in inside if sub not in trees and sub.name not in DEFAULT_PLACES]
    if not trees or len(others) != 1 or (top := others[0]).name.lower() not in IMAGE_WORDS:
        return folder, {}
    places = [split for _, split in split_folders(top)] or [top]
    if not are_classes({sub.name for place in places for sub in subfolders(place)}):
        return folder, {}
    return top, {str(top / Path(mask).relative_to(tree)): mask for tree in trees[::-1] for mask in walk(tree)}


def from_classes(name: str, parts: list[tuple[str, Path]]) -> ImageSet:
    """Read the class folders in each (split, folder). An empty folder still gives its class."""
    found = []
    ignored: list[str] = []
    for split, folder in parts:
        if loose := sum(map(is_image, entries(folder))):
            logger.warning("Not used: %s directly in %s, outside any class folder.", count(loose), folder)
        above = (folder.resolve(),)
        classes = {sub: list(walk(sub, above, ignored)) for sub in subfolders(folder)}
        for results in [sub for sub, images in classes.items() if only_results(sub, images)]:
            logger.warning("Not used: %s, which holds kerasrepr's results.", results)
            del classes[results]
        _refuse_false_classes(folder, list(classes))
        found += [(split, composed(sub.name), images) for sub, images in classes.items()]
    sizes = [len(paths) for _, _, paths in found]
    if not any(sizes):
        raise InputError(
            f"{name} has no class folders with images. Put each class in a folder of its own, "
            "or pass a table of path,label."
        )
    if ignored:
        logger.info(
            "Not images, and so ignored: %s, such as %s. `kerasrepr inspect` lists them.",
            count(len(ignored), "file"),
            ignored[0],
        )
    index = {label: number for number, label in enumerate(sorted({label for _, label, _ in found}))}
    return ImageSet(
        name,
        texts(path for _, _, paths in found for path in paths),
        np.repeat([index[label] for _, label, _ in found], sizes),
        tuple(index),
        splits=np.repeat(texts(split for split, _, _ in found), sizes) if parts[0][0] else None,
    )
