"""The calls to OpenCV and Pillow, and the formats that need little more than one of them."""

import io
import re

import cv2
import numpy as np
from PIL import Image, ImageOps

from kerasrepr.data.decode.limits import check_size
from kerasrepr.errors import require

_FULL_DEPTH_PPM = re.compile(rb"P[36](?:(?:\s|#.*\n)+\d+){2}(?:\s|#.*\n)+65535\s")
_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"


def with_opencv(data: bytes, flags: int = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise ValueError("OpenCV refused it")
    return image


def with_pillow(picture: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return np.array(picture.convert("RGB"))


def read(data: bytes, name: str, deep: bool = False) -> np.ndarray:
    """Read any format. Deep samples go to OpenCV, since Pillow clips them or keeps only their high byte."""
    with Image.open(io.BytesIO(data)) as picture:
        check_size(picture.height, picture.width, name)
        if picture.mode.startswith("I") or (deep and _is_opaque(picture)):
            return with_opencv(data)
        return with_pillow(picture)


def _is_opaque(picture: Image.Image) -> bool:
    if "A" in picture.getbands():
        return picture.getchannel("A").getextrema()[0] == 255
    return not picture.has_transparency_data


def read_ppm(data: bytes, name: str) -> np.ndarray:
    """Pillow scales colour by the header's maximum, but 65535 says only that the samples take two bytes."""
    return read(data, name, deep=bool(_FULL_DEPTH_PPM.match(data)))


def read_jpeg2000(data: bytes, name: str) -> np.ndarray:
    bits = data[data.index(_JPEG2000_CODESTREAM) + 42] + 1
    return read(data, name, deep=bits == 16)


def read_heif(data: bytes, name: str) -> np.ndarray:
    require("pillow_heif", "heic", f"Reading {name}").register_heif_opener()
    with Image.open(io.BytesIO(data)) as picture:
        check_size(picture.height, picture.width, name)
        if picture.mode.startswith("I"):  # 10 or 12 bits of grey, widened to 16
            return (np.asarray(picture) >> 8).astype(np.uint8)
        return with_pillow(picture)
