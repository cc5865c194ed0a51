"""From deep samples (16-bit, signed or float) to 8 bits. NaN marks what is not part of the picture."""

import cv2
import numpy as np

from kerasrepr.info import PixelRange

HOT_FACTOR = 4
"""A hot pixel lies beyond this many times the range of the picture's 3x3 patches."""

HOT_ONE_IN = 200
"""Hot pixels are rare. Where more than one sample in this many stands out, they are the picture."""


def stretched(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 255."""
    span = float(high) - float(low)
    scaled = (values.astype(np.float32) - float(low)) * (255 / max(span, 1e-30))
    scaled[~np.isfinite(values)] = 0
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def sample_range(samples: np.ndarray) -> tuple[float, float]:
    """Return an image's least and greatest sample, but for hot pixels. 16-bit samples count from zero."""
    from_zero = samples.dtype == np.uint16
    values = samples if from_zero else samples.astype(np.float32)
    known = np.isfinite(values)
    if not known.any():
        return 0, 0
    if not known.all():
        values = np.where(known, values, np.median(values[known]))
    patch = np.ones((3, 3), np.uint8)
    dark = 0 if from_zero else float(cv2.dilate(values, patch).min())
    bright = float(cv2.erode(values, patch).max())
    margin = (HOT_FACTOR - 1) * (bright - dark)
    hot = (values > bright + margin) | (values < dark - margin)
    if margin > 0 and 0 < HOT_ONE_IN * np.count_nonzero(hot) <= hot.size:
        values = values[~hot]
    return 0 if from_zero else float(values.min()), float(values.max())


def eight_bit(samples: np.ndarray, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Return samples of any type as uint8, stretched over `pixel_range` if they are deep.

    Without one, 16-bit samples keep the top 8 of the 8, 10, 12, 14 or 16 bits that hold their range. Floats
    within 0-1 are scaled by 255. Anything else is stretched over its own range.
    """
    if samples.dtype == np.uint8:
        return samples
    if pixel_range:
        return stretched(samples, *pixel_range)
    low, high = sample_range(samples)
    if samples.dtype == np.uint16:
        bits = int(high).bit_length()
        return np.minimum(samples >> max(bits + bits % 2 - 8, 0), 255).astype(np.uint8)
    return stretched(samples, 0, 1) if low >= 0 and high <= 1 else stretched(samples, low, high)
