"""One image that is already in memory: an array, a tensor, a PIL image, or a file's bytes."""

import io
import os
import threading
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import tifffile
from PIL import Image

from kerasrepr.data.decode import decode
from kerasrepr.data.decode.general import with_pillow
from kerasrepr.data.decode.limits import check_size
from kerasrepr.data.decode.samples import eight_bit
from kerasrepr.data.imageset import read_file
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.info import PixelRange

Picture: TypeAlias = StrPath | bytes | np.ndarray | Image.Image
"""A file, its bytes, or its pixels."""

CHANNELS = (1, 3, 4)

OVERSHOOT = 50
"""Bicubic and Lanczos resizing take floats this far outside 0-255 at most, beside a sharp edge."""

_AS_THEY_ARE = (np.uint8, np.uint16, np.int16)
_loading = threading.Lock()  # Pillow reads a file on first use, and one image may be listed twice


def is_picture(value: Any) -> bool:
    """Return whether this is one image, and not several. Three axes are one if the last can be colour."""
    if isinstance(value, str | os.PathLike | bytes | bytearray | memoryview | Image.Image):
        return True
    if isinstance(value, Mapping):
        return "bytes" in value
    if not hasattr(value, "__array__") or hasattr(value, "columns"):
        return False
    shape = tuple(getattr(value, "shape", ()))
    return len(shape) in (0, 2) or (len(shape) == 3 and shape[2] in CHANNELS)


class Intake:
    """Takes the images of one source, in any form, and judges the scale of their numbers together.

    One image alone cannot show that floats are in 0-1: it may be a black one among others in 0-255.
    """

    def __init__(self, source: str) -> None:
        self._source, self._low, self._high = source, 0.0, 0.0

    def take(self, value: Any, name: str) -> Picture:
        """Return the image as a path, bytes, a PIL image or an array with any colour axis last."""
        if isinstance(value, Mapping) and "bytes" in value:  # as Hugging Face's tables hold an image
            value = value["bytes"] or value.get("path")
        if hasattr(value, "__array__") and not isinstance(value, str | bytes | Image.Image):
            value = np.asarray(value)[()]
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if isinstance(value, Image.Image) and value.mode not in ("F", "I"):
            return value
        if not isinstance(value, np.ndarray | Image.Image):
            raise InputError(
                f"{name} is of type {type(value).__name__}, which is no image. "
                "Give a path, a file's bytes, a PIL image or an array."
            )
        array = _channels_last(np.asarray(value), name)
        if array.dtype not in (*_AS_THEY_ARE, bool):
            if isinstance(value, Image.Image):  # as the TIFF file that it came from
                return _tiff(array)
            self._measure(array, name)
        return array

    def _measure(self, array: np.ndarray, name: str) -> None:
        low, high = float(array.min()), float(array.max())
        if not np.isfinite([low, high]).all():
            raise InputError(f"{name} holds NaN or infinity. Give pixels in 0-255.")
        if low < -OVERSHOOT or high > 255 + OVERSHOOT:
            raise InputError(
                f"{name} has {array.dtype} values from {low:.3g} to {high:.3g}. Give raw pixels in 0-255, "
                "without preprocess_input, since the model normalises them itself. Give deeper samples as "
                "uint16 or int16."
            )
        self._low, self._high = min(self._low, low), max(self._high, high)

    def check_scale(self) -> None:
        """After the last image, refuse numbers that were scaled or normalised."""
        span = f"The pixels of {self._source} lie between {self._low:.3g} and {self._high:.3g}"
        if self._low < -0.25 and self._high < -16 * self._low and self._high < OVERSHOOT:
            raise InputError(
                f"{span}, so they are already normalised. Give raw pixels in 0-255, without preprocess_input "
                "or Normalize: the model does that itself."
            )
        if 0 < self._high < 1.25:
            raise InputError(f"{span}, and the model takes 0-255. Multiply them by 255.")


def _channels_last(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim == 3 and array.shape[0] in CHANNELS and array.shape[2] not in CHANNELS:
        array = array.transpose(1, 2, 0)
    is_numeric = array.dtype.kind in "buif" or array.dtype.name == "bfloat16"
    if not (
        is_numeric and array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in CHANNELS))
    ):
        raise InputError(
            f"{name} is {array.dtype} of shape {array.shape}. An image is numbers of shape (height, width), "
            "or (height, width, channels) with 1, 3 or 4 channels."
        )
    check_size(array.shape[0], array.shape[1], name)
    return array[..., 0] if array.shape[2:] == (1,) else array


def _samples(picture: np.ndarray | Image.Image, name: str) -> np.ndarray:
    """Return uint8 RGB, or else 16-bit samples that are still to be scaled."""
    if isinstance(picture, Image.Image):
        check_size(picture.height, picture.width, name)
        try:
            with _loading:
                picture.load()
        except (OSError, ValueError, AssertionError) as error:
            raise InputError(f"{name} is damaged, or its file was closed before it was loaded.") from error
        if not picture.mode.startswith("I"):
            return with_pillow(picture.copy())  # which turns its argument upright
        picture = np.asarray(picture).astype(np.uint16)
    if picture.dtype == bool:
        picture = picture.astype(np.uint8) * 255
    elif picture.dtype not in _AS_THEY_ARE:
        picture = np.rint(picture.astype(np.float32).clip(0, 255)).astype(np.uint8)
    if picture.dtype != np.uint8:
        return picture if picture.ndim == 2 else picture[..., :3]
    return picture if picture.shape[2:] == (3,) else with_pillow(Image.fromarray(picture))


def encoded(picture: bytes | np.ndarray | Image.Image, name: str) -> bytes:
    """Return a lossless file. Equal 8-bit pixels give equal bytes, in any form and on any machine."""
    if isinstance(picture, bytes):
        return picture
    samples = _samples(picture, name)
    if samples.dtype != np.uint8:
        return _tiff(samples)
    return b"P6 %d %d 255\n" % samples.shape[1::-1] + samples.tobytes()


def _tiff(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    tifffile.imwrite(file, samples, photometric="rgb" if samples.ndim == 3 else "minisblack")
    return file.getvalue()


def pixels_of(picture: Picture, pixel_range: PixelRange | None = None, name: str = "The image") -> np.ndarray:
    """Return what an `Intake` took as upright uint8 RGB."""
    if isinstance(picture, bytes):
        return decode(picture, name, pixel_range)
    if isinstance(picture, np.ndarray | Image.Image):
        samples = eight_bit(_samples(picture, name), pixel_range)
        return samples if samples.ndim == 3 else np.dstack([samples] * 3)
    try:
        return decode(read_file(os.fspath(picture)), os.fspath(picture), pixel_range)
    except OSError as error:
        raise InputError(f"{picture}: {error.strerror or error}.") from error
