"""From a SOURCE to an image set."""

from collections.abc import Mapping
from pathlib import Path

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.sources import folders, ph2
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath


def load_images(
    source: StrPath | ImageSet,
    *,
    label_map: StrPath | Mapping[str, str | None] | None = None,
    columns: Mapping[str, str] | None = None,
    image_folder: StrPath | None = None,
) -> ImageSet:
    if isinstance(source, ImageSet):
        return source
    path = Path(source)
    if not path.is_dir():
        raise InputError(f"{path} does not exist.")
    return ph2.load(path) if ph2.matches(path) else folders.load(path)
