"""Resizing for evaluation, with Pillow's filters: published weights were scored with them."""

import numpy as np
from PIL import Image

from kerasrepr.info import ResizeRule

SMALL_BELOW = 128


def default_rule(height: int, width: int) -> ResizeRule:
    """Small images are used whole. Large ones are cropped as 224 or 227 is from 256."""
    if min(height, width) < SMALL_BELOW or height != width:
        return ResizeRule((height, width))
    return ResizeRule((height, width), resize=256 if height == 227 else round(height * 256 / 224))


def resize(image: np.ndarray, shape: tuple[int, int], interpolation: str = "bilinear") -> np.ndarray:
    """Return a uint8 image at `shape` (height, width)."""
    if image.shape[:2] == shape:
        return image
    return np.asarray(Image.fromarray(image).resize(shape[::-1], Image.Resampling[interpolation.upper()]))


def center_view(image: np.ndarray, rule: ResizeRule) -> np.ndarray:
    """Return what a model with this rule sees of an image."""
    resized = resize(image, rule.resized_shape(*image.shape[:2]), rule.interpolation)
    top, left = rule.center(*resized.shape[:2])
    return resized[top : top + rule.crop[0], left : left + rule.crop[1]]
