"""Two sources as one set, so that one audit finds the copies and groups that they share."""

from kerasrepr.data.dicom import identified
from kerasrepr.data.groups import id_key
from kerasrepr.data.imageset import ImageSet, texts

_OTHER = "\0"
"""Starts the keys of the second source, since the first may give the same key to another image."""


def joined(images: ImageSet, others: ImageSet) -> ImageSet:
    """Return `images` and then `others`. Classes match by name, and groups in any spelling."""

    def read(path: str) -> bytes:
        return others.read(path[1:]) if path.startswith(_OTHER) else images.read(path)

    paths = [*images.paths, *(_OTHER + path for path in others.paths)]
    names = [one.class_names[label] for one in (images, others) for label in one.labels]
    groups = texts([*_groups(images), *_groups(others)])
    return ImageSet.from_names(
        images.name, paths, names, groups=groups, read=read, pixel_range=images.pixel_range
    )


def _groups(images: ImageSet) -> list[str]:
    groups = identified(images).groups
    return [""] * len(images) if groups is None else list(map(id_key, groups))
