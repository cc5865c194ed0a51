"""The limits on an image's size, and the way from deeper samples to 8 bits."""

import numpy as np

from kerasrepr.errors import InputError

PIXEL_LIMIT = 120_000_000

FILE_LIMIT = 2**30
"""Bytes. A whole-slide scan is refused before it fills the memory."""

ASPECT_LIMIT = 500
"""Resizing the shorter side of a thinner strip to a model's input would take gigabytes."""


def too_large(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {PIXEL_LIMIT // 10**6} megapixels. Shrink or tile it.")


def check_size(height: int, width: int, name: str) -> None:
    if height * width > PIXEL_LIMIT:
        raise too_large(name)
    if max(height, width) > ASPECT_LIMIT * min(height, width):
        raise InputError(f"{name} is {width}x{height}, over the limit of {ASPECT_LIMIT} to 1. Cut it up.")


def stretched(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 255."""
    scaled = (values.astype(np.float32) - float(low)) * (255 / max(float(high) - float(low), 1e-12))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def eight_bit(image: np.ndarray) -> np.ndarray:
    """Return samples of any type as uint8.

    16-bit samples are taken to have the least of 8, 10, 12, 14 and 16 bits that holds the largest of them,
    and keep their top 8. Floats within 0-1 are scaled by 255. Anything else is stretched over its range.
    """
    if image.dtype == np.uint8:
        return image
    if image.dtype == np.uint16:
        bits = int(image.max()).bit_length()
        return (image >> max(bits + bits % 2 - 8, 0)).astype(np.uint8)
    image = np.nan_to_num(image, posinf=0, neginf=0)
    low, high = image.min(), image.max()
    return stretched(image, 0, 1) if low >= 0 and high <= 1 else stretched(image, low, high)
