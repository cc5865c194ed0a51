"""The test-time views of the papers: what a model is shown of one image."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.resize import center_view, default_rule, resize
from kerasrepr.errors import InputError, unknown
from kerasrepr.info import ModelInfo, ResizeRule

CROPS = ("center", "ten", "dense", "multiscale", "144")

WHOLE_IMAGE = {"dense": (256,), "multiscale": (256, 384, 512)}
"""VGG's shorter sides, for a crop of 224."""

GOOGLENET_SIDES = (256, 288, 320, 352)

LONGEST = 8
"""Views other than the centre crop cover at most this many widths of a strip-shaped image."""


def check_crops(crops: str, rule: ResizeRule) -> None:
    """Refuse a protocol that does not exist, or that means nothing for this model."""
    if crops not in CROPS:
        raise unknown("crops", crops, CROPS)
    if crops not in ("center", "ten") and (rule.resize is None or rule.crop[0] != rule.crop[1]):
        raise InputError(
            f"--crops {crops} is for models that crop a square from a larger picture, and this one takes "
            f"whole images at {rule.crop[0]}x{rule.crop[1]}. Use center or ten."
        )


def whole_image(info: ModelInfo) -> ModelInfo:
    """Return a model's `ModelInfo` without its centre crop: what matters may lie at the edge."""
    return replace(info, rule=replace(info.rule, resize=None, squash=False))


def center_views(
    image: Callable[[int], np.ndarray], rows: Iterable[int], rule: ResizeRule
) -> Iterator[np.ndarray]:
    """Yield what a model sees of `image(row)` for each row, cut in threads a little ahead."""
    return threaded_map(lambda row: center_view(image(row), rule), rows, chunk=8)


def views(image: np.ndarray, info: ModelInfo, crops: str) -> list[np.ndarray]:
    """Return the uint8 views whose softmax outputs are averaged. Mirrored ones, if any, come last."""
    rule = info.rule
    if crops == "center":
        return [center_view(image, rule)]
    if crops == "ten":
        upright = five_crops(_ten_crop_canvas(image, rule), rule)
    elif crops == "144":
        upright = [view for side in _sides(rule, GOOGLENET_SIDES) for view in _squares(image, rule, side)]
    else:
        upright = [_resized(image, rule, side) for side in _sides(rule, WHOLE_IMAGE[crops])]
    return upright + [view[:, ::-1] for view in upright if info.mirror]


def five_crops(image: np.ndarray, rule: ResizeRule) -> list[np.ndarray]:
    """Return the four corners in reading order, and the centre."""
    height, width = rule.crop
    bottom, right = image.shape[0] - height, image.shape[1] - width
    corners = [(0, 0), (0, right), (bottom, 0), (bottom, right), rule.center(*image.shape[:2])]
    return [image[top : top + height, left : left + width] for top, left in corners]


def describe(info: ModelInfo, crops: str) -> str:
    """Say in words what `views` does for this model."""
    rule = info.rule
    size = "{}x{}".format(*rule.crop)
    mirrors = "with mirrors" if info.mirror else "no mirrors"
    if crops == "center" and rule.squash and (rule.resize, rule.resize) == rule.crop:
        return f"the whole image at {size}"
    if rule.resize is None or (crops == "ten" and _is_shifted(rule)):
        shifts = f", in place and in four diagonal shifts, {mirrors}" if crops == "ten" else ""
        return f"the whole image at {size}{shifts}"
    what, sides = {
        "center": (f"the central {size}", [rule.resize]),
        "ten": (f"four corners and the centre at {size}, {mirrors}", [_ten_crop_side(rule)]),
        "144": (f"six views of three squares at {size}, {mirrors}", _sides(rule, GOOGLENET_SIDES)),
    }.get(crops) or (f"the whole image, convolutionally, {mirrors}", _sides(rule, WHOLE_IMAGE[crops]))
    resized = "both sides" if rule.squash and crops != "144" else "shorter side"
    return f"{what}; {resized} {', '.join(map(str, sides))}, {rule.interpolation}"


def _ten_crop_side(rule: ResizeRule) -> int:
    # The papers crop 224 from 256. A tighter rule, such as timm's 235, would make the crops nearly alike.
    return max(rule.resize or 0, default_rule(*rule.crop).resize or 0)


def _is_shifted(rule: ResizeRule) -> bool:
    """Return whether a model takes small images whole, which leaves no margin to cut five crops from."""
    return rule.resize is None or (rule.squash and _ten_crop_side(rule) == min(rule.crop))


def _sides(rule: ResizeRule, published: tuple[int, ...]) -> list[int]:
    base = default_rule(*rule.crop).resize or rule.crop[0] * 256 / 224
    return [round(side * base / 256) for side in published]


def _resized(image: np.ndarray, rule: ResizeRule, side: int) -> np.ndarray:
    if not rule.squash:
        top, left = (max(length - LONGEST * min(image.shape[:2]), 0) // 2 for length in image.shape[:2])
        image = image[top : image.shape[0] - top, left : image.shape[1] - left]
    return resize(image, replace(rule, resize=side).resized_shape(*image.shape[:2]), rule.interpolation)


def _ten_crop_canvas(image: np.ndarray, rule: ResizeRule) -> np.ndarray:
    if not _is_shifted(rule):
        return _resized(image, rule, _ten_crop_side(rule))
    # A small-image model is trained on shifts of up to an eighth, over a reflected border.
    return np.pad(center_view(image, rule), [(side // 8,) * 2 for side in rule.crop] + [(0, 0)], "reflect")


def _squares(image: np.ndarray, rule: ResizeRule, side: int) -> list[np.ndarray]:
    """Return GoogLeNet's 18 upright views at one scale: six of each of three squares along the image."""
    resized = _resized(image, replace(rule, squash=False), side)
    spare_rows, spare_columns = resized.shape[0] - side, resized.shape[1] - side
    found = []
    for step in range(3):
        top, left = step * spare_rows // 2, step * spare_columns // 2
        square = resized[top : top + side, left : left + side]
        found += [*five_crops(square, rule), resize(square, rule.crop, rule.interpolation)]
    return found
