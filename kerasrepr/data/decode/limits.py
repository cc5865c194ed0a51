"""The limits on an image's size."""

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
