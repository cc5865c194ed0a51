"""From a file's bytes to upright 8-bit RGB.

The format is judged by content. EXIF orientation is applied, transparent pixels are laid over white,
a file of several frames gives its first, and deep samples follow `pixels.eight_bit`.
"""

import io
import re
import struct

import cv2
import numpy as np
from PIL import Image, ImageOps

from kerasrepr.data.decode import dicom
from kerasrepr.data.decode.formats import format_of as format_of
from kerasrepr.data.decode.samples import check_size, eight_bit, stretched, too_large
from kerasrepr.errors import InputError, require

_JPEG_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def decode(data: bytes, name: str) -> np.ndarray:
    """Return the image in `data` as upright uint8 RGB. `name` is for error messages."""
    if not (kind := format_of(data)):
        raise InputError(f"{name} is {'not an image in a known format' if data else 'empty'}.")
    try:
        image = _decode(data, kind, name)
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large(name) from None
    except Exception as error:  # each decoder has errors of its own for a damaged file
        if isinstance(error, MemoryError) or getattr(error, "code", None) == cv2.Error.StsNoMem:
            raise InputError(f"{name} does not fit in the memory that is free. Shrink it.") from error
        raise InputError(f"{name} is damaged, or is a kind of {kind.upper()} that cannot be read.") from error


def _decode(data: bytes, kind: str, name: str) -> np.ndarray:
    # Common headers are read here, since Pillow takes longer over one than OpenCV over a small image.
    if kind == "jpeg":
        check_size(*_jpeg_size(data), name)
        return _with_opencv(data)
    if kind == "png":
        width, height, _, colour_type = struct.unpack_from(">IIBB", data, 16)
        check_size(height, width, name)
        if not colour_type & 4 and data.find(b"tRNS", 0, data.find(b"IDAT")) < 0:
            return _with_opencv(data)
    if kind == "bmp":
        return _bmp(data, name)
    if kind == "dicom":
        return dicom.decode(data, name)
    if kind == "heif":
        require("pillow_heif", "heic", f"Reading {name}").register_heif_opener()
    with Image.open(io.BytesIO(data)) as picture:
        check_size(picture.height, picture.width, name)
        if kind == "tiff" and picture.mode in ("I", "F"):
            return eight_bit(np.asarray(picture))
        return _with_opencv(data) if _is_deep(picture) else _with_pillow(picture)


def _jpeg_size(data: bytes) -> tuple[int, int]:
    position = 2
    while segment := _JPEG_SEGMENT.search(data, position):
        if segment[1][0] in _JPEG_FRAMES:
            return struct.unpack_from(">xHH", data, segment.end())
        position = segment.start(2) + int.from_bytes(segment[2])
    raise ValueError("no frame header")


def _bmp(data: bytes, name: str) -> np.ndarray:
    layout = "<HH2xHI" if data[14] == 12 else "<ii2xHI"  # 12 bytes: OS/2's header
    width, height, bits, compression = struct.unpack_from(layout, data, 18)
    check_size(abs(height), width, name)
    if (bits, compression) != (32, 3):
        return _with_opencv(data)
    # The channels lie where three masks say. OpenCV misreads unusual ones, and Pillow refuses them.
    words = np.frombuffer(data, "<u4", width * abs(height), int.from_bytes(data[10:14], "little"))
    masks = np.frombuffer(data, "<u4", 3, 54)
    channels = [stretched(words & mask, 0, mask).reshape(-1, width) for mask in masks]
    return np.dstack([channel[::-1] if height > 0 else channel for channel in channels])


def _is_deep(picture: Image.Image) -> bool:
    """Pillow would clip these, or cut them to their high byte."""
    tiff_bits = getattr(picture, "tag_v2", {}).get(258, (8,))[0]
    return picture.mode.startswith("I") or (picture.mode == "RGB" and tiff_bits > 8)


def _with_opencv(data: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise ValueError("OpenCV refused it")
    return eight_bit(image)


def _with_pillow(picture: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return np.array(picture.convert("RGB"))
