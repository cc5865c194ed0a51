"""Finding a skin lesion or an eardrum without training. Lengths are pixels at `SIDE`."""

import cv2
import numpy as np
from skimage.filters import threshold_otsu
from skimage.segmentation import morphological_chan_vese

from kerasrepr.transfer.handcrafted.regions import (
    blur,
    central_part,
    convex_hull,
    disc,
    grow,
    off_centre,
    to_lab,
)

SIDE = 160
"""The longer side of the images that these functions take."""


def field_of_view(rgb: np.ndarray) -> np.ndarray:
    """Return what lies within a scope's dark surround. It is convex, so a black lesion stays inside."""
    brightness = cv2.medianBlur(rgb.max(axis=-1), 5)
    view = grow(convex_hull(brightness >= 0.35 * np.percentile(brightness, 90)), -4)
    return view if view.any() else np.ones_like(view)


def lesion(rgb: np.ndarray) -> np.ndarray:
    """Return the central region whose colour differs from the skin around it."""
    view = field_of_view(rgb)
    shaved = cv2.medianBlur(cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, disc(1)), 5)
    blue = blur(shaved[..., 2], 1).round()  # melanin absorbs blue most
    values = blue[view]
    cut = threshold_otsu(values)
    skin = np.percentile(values[values >= cut], 60)
    dark = view & (blue < cut + 0.25 * (skin - cut))
    return grow(central_part(grow(grow(dark, -3), 3)), 2)


def eardrum(rgb: np.ndarray) -> np.ndarray:
    """Return the region that a Chan-Vese contour settles on, starting from a central disc."""
    view = field_of_view(rgb)
    lightness = to_lab(cv2.medianBlur(rgb, 7))[..., 0]
    start = off_centre(view.shape) < 0.5
    inside = morphological_chan_vese(lightness, 15, start) > 0
    return central_part(inside & view)
