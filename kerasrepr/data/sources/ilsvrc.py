"""ImageNet as people have it, where it is not simply class folders."""

import os
import re
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np

from kerasrepr.data import spreadsheet
from kerasrepr.data.imageset import ImageSet, read_file, read_span, split_named, texts
from kerasrepr.data.sources import folders
from kerasrepr.errors import InputError
from kerasrepr.imagenet import SYNSETS

SYNSET = re.compile(r"n\d{8}(?!\d)")

_VAL_PREFIX = "ILSVRC2012_val_"
_KAGGLE_LABELS, _KAGGLE_IMAGES = "LOC_val_solution.csv", "ILSVRC/Data/CLS-LOC"
_DEVKIT_FILES = ("meta.mat", "ILSVRC2012_validation_ground_truth.txt")


def load(path: Path) -> ImageSet | None:
    """Return the images, or None if `path` is none of ImageNet's layouts."""
    if path.is_file():
        if path.name == _KAGGLE_LABELS:
            return load(path.parent)
        return _flat_validation(path) if path.suffix == ".tar" else None
    if (path / "val/val_annotations.txt").is_file():
        return _with_training(path, _tiny_validation(path / "val"))
    if (path / "val_annotations.txt").is_file():
        return _tiny_validation(path)
    if (path / _KAGGLE_IMAGES).is_dir():
        return load(path / _KAGGLE_IMAGES) or folders.load(path / _KAGGLE_IMAGES)
    inside = folders.entries(path)
    files = [entry for entry in inside if folders.is_image(entry)]
    if files and files[0].name.startswith(_VAL_PREFIX):
        return _flat_validation(path)
    if files and all(SYNSET.match(entry.name) for entry in files):
        return ImageSet.from_names(
            str(path), (file.path for file in files), [file.name[:9] for file in files]
        )
    named_val = [
        Path(entry) for entry in inside if split_named(entry.name) == "val" or "_img_val" in entry.name
    ]
    for place in sorted(named_val, key=Path.is_file):  # unpacked before packed
        if place.suffix == ".tar" or (place.is_dir() and any(place.glob(f"{_VAL_PREFIX}*"))):
            return _with_training(path, _flat_validation(place))
        if place.is_dir() and split_named(place.name):
            break  # already sorted into class folders
    return None


def named(paths: list[str], indices: list[str], table: Path) -> list[str]:
    """Turn a list's indices into synsets if its files are ImageNet's. Otherwise they are the names."""
    stems = [_stem(path) for path in paths]
    if all(SYNSET.match(stem) for stem in stems):
        return [stem[:9] for stem in stems]
    if not all(stem.startswith(_VAL_PREFIX) for stem in stems):
        return indices
    if max(map(int, indices)) >= len(SYNSETS):
        raise InputError(
            f"{table} counts classes past 999. Use indices of the sorted synsets, from 0, or the devkit."
        )
    return [SYNSETS[int(index)] for index in indices]


def _stem(path: str) -> str:
    return path.rpartition(os.sep)[2].partition(".")[0]


def _labelled(
    place: Path, paths: list[str], synsets: dict[str, str], read: Callable[[str], bytes]
) -> ImageSet:
    if not paths:
        raise InputError(f"{place} holds no validation images. Unpack it into a folder for each class.")
    try:
        names = [synsets[_stem(path)] for path in paths]
    except KeyError as error:
        raise InputError(f"{place} holds {error}, which the validation labels do not list.") from None
    return ImageSet.from_names(str(place), paths, names, splits=np.full(len(paths), "val", object), read=read)


def _tiny_validation(folder: Path) -> ImageSet:
    lines = map(str.split, spreadsheet.read_text(folder / "val_annotations.txt").splitlines())
    synsets = {_stem(cells[0]): cells[1] for cells in lines if len(cells) > 1}
    return _labelled(folder, list(folders.walk(folder)), synsets, read_file)


def _flat_validation(place: Path) -> ImageSet:
    if place.is_dir():
        return _labelled(place, list(folders.walk(place)), _validation_labels(place), read_file)
    try:
        with tarfile.open(place, "r:") as archive:
            members = [member for member in archive if Path(member.name).name.startswith(_VAL_PREFIX)]
    except tarfile.TarError:
        raise InputError(f"{place} is damaged or incomplete. Download it again.") from None
    spans = {
        str(place / member.name): (member.offset_data, member.size) for member in members if member.isfile()
    }

    def read(path: str) -> bytes:
        return read_span(place, *spans[path]) if path in spans else read_file(path)

    return _labelled(place, sorted(spans), _validation_labels(place) if spans else {}, read)


def _with_training(root: Path, val: ImageSet) -> ImageSet:
    """Add the training folders, if there are any. The test images have no labels."""
    parts = [part for part in folders.split_folders(root) if part[0] == "train"]
    parts = parts or [("train", folder) for folder in root.glob("*_img_train") if folder.is_dir()]
    if not any(folders.subfolders(folder) for _, folder in parts):
        return replace(val, name=str(root))
    train = folders.from_classes(str(root), parts)
    names = np.concatenate([texts(part.class_names)[part.labels] for part in (train, val)]).tolist()
    splits = np.repeat(texts(["train", "val"]), [len(train), len(val)])
    return ImageSet.from_names(str(root), [*train.paths, *val.paths], names, splits=splits, read=val.read)


def _validation_labels(place: Path) -> dict[str, str]:
    """Return each validation image's synset, from the nearest devkit or Kaggle table above the images."""
    for folder in [place, *place.absolute().parents[:4]]:
        if (folder / _KAGGLE_LABELS).is_file():
            return _kaggle_labels(folder / _KAGGLE_LABELS)
        for devkit in sorted(folder.glob("*devkit*")):
            if len(files := dict(_devkit_files(devkit))) == len(_DEVKIT_FILES):
                return _devkit_labels(devkit, *map(files.__getitem__, _DEVKIT_FILES))
    raise InputError(
        f"{place} holds ImageNet's validation images without their labels. "
        f"Put ILSVRC2012_devkit_t12 (or its .tar.gz) or Kaggle's {_KAGGLE_LABELS} beside it."
    )


def _kaggle_labels(path: Path) -> dict[str, str]:
    table = spreadsheet.Spreadsheet(path).under_header(
        lambda keys: keys[:2] == ["imageid", "predictionstring"]
    )
    if not table:
        raise InputError(f"{path} does not start with the columns ImageId,PredictionString.")
    return {cells[0]: cells[1].split()[0] for _, cells in table[1] if cells[1]}


def _devkit_files(devkit: Path) -> Iterator[tuple[str, bytes]]:
    if devkit.is_dir():
        yield from ((name, file.read_bytes()) for name in _DEVKIT_FILES for file in devkit.glob(f"**/{name}"))
    elif tarfile.is_tarfile(devkit):
        with tarfile.open(devkit) as archive:
            for member in archive:
                if (name := Path(member.name).name) in _DEVKIT_FILES and (
                    file := archive.extractfile(member)
                ):
                    yield name, file.read()


def _devkit_labels(devkit: Path, meta: bytes, truth: bytes) -> dict[str, str]:
    """The devkit numbers classes in an order of its own, which meta.mat ties to synsets."""
    from scipy.io import loadmat, matlab

    try:
        classes = loadmat(BytesIO(meta), squeeze_me=True)["synsets"]
        synsets = {int(entry["ILSVRC2012_ID"]): str(entry["WNID"]) for entry in classes}
        return {f"{_VAL_PREFIX}{n:08}": synsets[int(code)] for n, code in enumerate(truth.split(), start=1)}
    except (ValueError, KeyError, OSError, matlab.MatReadError) as error:
        raise InputError(f"{devkit} is damaged, or is not the devkit of ILSVRC-2012.") from error
