"""From a file's bytes to upright 8-bit RGB.

The format is judged by content. EXIF orientation is applied, transparent pixels are laid over white,
a file of several frames gives its first, and deep samples follow `samples.eight_bit`.
"""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from kerasrepr.data.decode import bmp, dicom, general, jpeg, png, tiff
from kerasrepr.data.decode.formats import format_of
from kerasrepr.data.decode.limits import too_large
from kerasrepr.data.decode.samples import eight_bit
from kerasrepr.errors import InputError
from kerasrepr.info import PixelRange

__all__ = ["REVISION", "decode", "deep_samples", "format_of"]

REVISION = 2
"""Part of the key of whatever is cached from pixels. Raise it when any file comes to decode differently."""

_READERS: dict[str, Callable[[bytes, str], np.ndarray]] = {
    "bmp": bmp.read,
    "dicom": dicom.read,
    "heif": general.read_heif,
    "jpeg": jpeg.read,
    "jpeg2000": general.read_jpeg2000,
    "png": png.read,
    "ppm": general.read_ppm,
    "tiff": tiff.read,
}
_MAY_BE_DEEP = ("dicom", "jpeg2000", "png", "ppm", "tiff")


def decode(data: bytes, name: str, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Return the image in `data` as upright uint8 RGB. `name` is for error messages.

    Deep samples are stretched over `pixel_range`, or without one are scaled by themselves.
    """

    def as_rgb(samples: np.ndarray) -> np.ndarray:
        image = eight_bit(samples, pixel_range)
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image

    return _read(data, name, as_rgb)


def deep_samples(data: bytes, name: str) -> np.ndarray | None:
    """Return an image's 16-bit, signed or float samples, or None if the file itself says how it looks."""
    kind = format_of(data)
    if kind not in _MAY_BE_DEEP or (kind == "png" and not png.is_deep(data)):
        return None
    samples = _read(data, name, np.asarray)
    return None if samples.dtype == np.uint8 else samples


def _read(data: bytes, name: str, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    if not (kind := format_of(data)):
        raise InputError(f"{name} is {'not an image in a known format' if data else 'empty'}.")
    try:
        return finish(_READERS.get(kind, general.read)(data, name))
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large(name) from None
    except Exception as error:  # each decoder has errors of its own for a damaged file
        if isinstance(error, MemoryError) or getattr(error, "code", None) == cv2.Error.StsNoMem:
            raise InputError(f"{name} does not fit in the memory that is free. Shrink it.") from error
        raise InputError(f"{name} is damaged, or is a kind of {kind.upper()} that cannot be read.") from error
