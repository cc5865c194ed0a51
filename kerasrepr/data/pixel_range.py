"""One scale for all the deep images of a source, so that brightness means the same in each."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from kerasrepr.data.decode import deep_samples
from kerasrepr.data.decode.samples import sample_range
from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.parallel import threaded_map
from kerasrepr.errors import InputError
from kerasrepr.info import PixelRange

log = logging.getLogger(__name__)

SAMPLE = 200
"""The most images that are looked at."""

FEW = 0.1
"""A smaller share of the images neither makes a source deep nor widens its range without bound."""

FEWEST_LEVELS = 8
"""An image with fewer grey levels than this has lost most of its detail."""


def parse_pixel_range(asked: str | Sequence[float]) -> PixelRange | None:
    """Return the range that "LOW,HIGH" or a pair gives, or None for "each"."""
    if isinstance(asked, str) and asked.strip().lower() == "each":
        return None
    try:
        low, high = map(float, asked.split(",") if isinstance(asked, str) else asked)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -1e38 < low < high < 1e38:
        raise InputError(
            f"The pixel range is {asked!r}. Give the values of black and white, such as 0,4095, or `each`."
        )
    return low, high


def choose_pixel_range(images: ImageSet, asked: str | Sequence[float] | None = None) -> PixelRange | None:
    """Return the range that was asked for, or else that of these images if they are deep."""
    if asked is not None:
        return parse_pixel_range(asked)
    rows = np.unique(np.linspace(0, len(images) - 1, min(SAMPLE, len(images))).astype(int))
    ranges = [found for found in threaded_map(lambda row: _range_of(images, row), rows) if found]
    if len(ranges) <= FEW * len(rows):
        return None
    lows, highs = np.array(ranges).T
    low, high = _without_strays(lows, highs)
    if low >= high:
        return None
    log.info(
        f"The images have more than 8 bits, so all share one scale: {low:.6g} is black and {high:.6g} white. "
        "--pixel-range sets another."
    )
    if (flat := np.mean(255 * (highs - lows) < FEWEST_LEVELS * (high - low))) > FEW:
        log.warning(
            f"On that scale {flat:.0%} of them have under {FEWEST_LEVELS} grey levels. If they come from "
            "devices with different units, pass --pixel-range each."
        )
    return low, high


def _range_of(images: ImageSet, row: int) -> PixelRange | None:
    path = images.paths[row]
    try:
        samples = deep_samples(images.read(path), path)
    except (InputError, OSError):  # the audit names these
        return None
    return None if samples is None else sample_range(samples.astype(np.float32))


def _without_strays(lows: np.ndarray, highs: np.ndarray) -> PixelRange:
    """Return the range of all the images, but for a few that would more than double that of the rest."""
    low, high = np.quantile(lows, FEW, method="higher"), np.quantile(highs, 1 - FEW, method="lower")
    reach = high - low if high > low else np.inf
    return float(lows[lows >= low - reach].min()), float(highs[highs <= high + reach].max())
