"""From a file's bytes to upright 8-bit RGB."""

import cv2
import numpy as np

from kerasrepr.errors import InputError


def decode(data: bytes, name: str) -> np.ndarray:
    """Return the image in `data` as upright uint8 RGB. `name` is for error messages."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
    if image is None:
        raise InputError(f"{name} is damaged, or is not an image.")
    return image


def format_of(data: bytes) -> str:
    return "jpeg" if data.startswith(b"\xff\xd8") else "png" if data.startswith(b"\x89PNG") else "bmp"
