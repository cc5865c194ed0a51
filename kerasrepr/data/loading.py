"""From a SOURCE to an image set."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from kerasrepr.data import dicom
from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.label_map import read_label_map, relabel
from kerasrepr.data.sources import folders, ilsvrc, label_table, ph2, tfds
from kerasrepr.data.wording import some
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath

_NOT_TABLES = {
    (".xlsx", ".xls", ".ods", ".numbers"): "Save the sheet as 'CSV UTF-8' and pass that.",
    (".zip", ".gz", ".tgz", ".xz", ".7z", ".rar"): "Unpack it and pass the folder.",
    folders.SUFFIXES: "Pass the folder that holds one folder for each class.",
}


def load_images(
    source: StrPath | ImageSet,
    *,
    label_map: StrPath | Mapping[str, str | None] | None = None,
    columns: Mapping[str, str] | None = None,
    image_folder: StrPath | None = None,
) -> ImageSet:
    """List a source's images and labels. No image is decoded.

    Args:
        source: Class folders, a label table, `tfds:NAME`, an ImageNet, Tiny ImageNet or PH2 folder,
            or an image set.
        label_map: New names for classes, as a mapping or a table of from,to. An empty name drops the class.
        columns: A table's own names for "path", "label", "group", "mask" and "split".
        image_folder: Where a table's images are. By default, under the table's own folder.

    Example:
        >>> images = load_images("lesions.csv", columns={"label": "dx"}, label_map={"unsure": None})
    """
    if isinstance(source, ImageSet) and label_map is None:
        return source
    images = source if isinstance(source, ImageSet) else _read(str(source), columns or {}, image_folder)
    # Judged before renaming too: digits merged into odd and even are still digits.
    mirror = images.mirror and not _are_characters(images.class_names)
    if label_map is not None:
        mapping = label_map if isinstance(label_map, Mapping) else read_label_map(Path(label_map))
        images = relabel(images, mapping)
    if not images.declared_classes:
        _check_classes(images)
    matches = [ilsvrc.SYNSET.match(name) for name in images.class_names]
    synsets = tuple(match[0] for match in matches if match) if all(matches) else ()
    return replace(images, mirror=mirror, synsets=synsets)


def _read(source: str, columns: Mapping[str, str], image_folder: StrPath | None) -> ImageSet:
    if source.startswith("tfds:"):
        _refuse_table_options(source, columns, image_folder)
        return tfds.load(source.removeprefix("tfds:"))
    path = Path(source).expanduser()
    if not source or not path.exists():
        raise InputError(
            f"{source!r} does not exist. Pass class folders, a table of path,label or tfds:NAME."
        )
    images = ilsvrc.load(path)
    if images is None and path.is_dir():
        images = ph2.load(path) if ph2.matches(path) else folders.load(path)
    if images is None:
        for suffixes, fix in _NOT_TABLES.items():
            if path.suffix.lower() in suffixes:
                raise InputError(f"{path} is not a folder or a label table. {fix}")
        images = label_table.load(path, columns, Path(image_folder) if image_folder else None)
    else:
        _refuse_table_options(source, columns, image_folder)
    if images.groups is None:
        scans = [row for row, file in enumerate(images.paths) if not file.lower().endswith(folders.PICTURES)]
        return dicom.with_patients(images, scans) if scans else images
    return images


def _refuse_table_options(source: str, columns: Mapping[str, str], image_folder: StrPath | None) -> None:
    if columns or image_folder:
        raise InputError(
            f"The column options and --image-folder are for label tables, and {source} is not one."
        )


def _are_characters(names: tuple[str, ...]) -> bool:
    return all(len(name) == 1 for name in names)


def _check_classes(images: ImageSet) -> None:
    if empty := [name for name, size in zip(images.class_names, images.counts(), strict=True) if not size]:
        raise InputError(
            f"{images.name} has no images of {some(empty)}. "
            "Add some, remove the folder, or drop it with --label-map."
        )
    spellings: dict[str, str] = {}
    for name in images.class_names:
        plain = " ".join(normalize("NFKC", name).casefold().split())
        if len(name) > 1 and (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"{images.name} has both {other!r} and {name!r}. Spell them alike, or merge or rename them "
                "with --label-map."
            )
