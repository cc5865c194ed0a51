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

__all__ = ["REVISION", "decode", "format_of", "read_samples"]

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


def decode(data: bytes, name: str) -> np.ndarray:
    """Return the image in `data` as upright uint8 RGB. `name` is for error messages."""
    return _read(data, name, _as_rgb)


def read_samples(data: bytes, name: str) -> np.ndarray:
    """Return the upright image, grey or RGB: uint8 if the file says how it looks, or else deep samples."""
    return _read(data, name, np.asarray)


def _as_rgb(samples: np.ndarray) -> np.ndarray:
    image = eight_bit(samples)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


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
