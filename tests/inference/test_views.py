import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from kerasrepr.errors import InputError
from kerasrepr.inference.views import CROPS, LONGEST, check_crops, describe, views
from kerasrepr.info import ModelInfo, ResizeRule

IMAGENET = ModelInfo(ResizeRule((224, 224), 256))


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype="uint8")


def pillow(image, height, width, kind=Image.Resampling.BILINEAR):
    return np.asarray(Image.fromarray(image).resize((width, height), kind))


def test_ten_crops_are_the_corners_the_centre_and_their_mirrors():
    image = noise(300, 450)
    x = pillow(image, 256, 384)
    five = [x[:224, :224], x[:224, -224:], x[-224:, :224], x[-224:, -224:], x[16:240, 80:304]]
    np.testing.assert_array_equal(views(image, IMAGENET, "ten"), five + [np.fliplr(crop) for crop in five])


def test_ten_crops_come_from_256_even_if_the_centre_crop_does_not():
    image, timm = noise(300, 300), ModelInfo(ResizeRule((224, 224), 235, "bicubic"))
    expected = pillow(image, 256, 256, Image.Resampling.BICUBIC)[:224, :224]
    np.testing.assert_array_equal(views(image, timm, "ten")[0], expected)
    assert "256, bicubic" in describe(timm, "ten")


def test_a_small_image_is_shifted_over_a_reflected_border_and_a_digit_is_not_mirrored():
    image = noise(32, 32)
    found = views(image, ModelInfo(ResizeRule((32, 32)), mirror=False), "ten")
    early, late = [4, 3, 2, 1, *range(28)], [*range(4, 32), 30, 29, 28, 27]
    shifted = [image[rows][:, columns] for rows in (early, late) for columns in (early, late)]
    np.testing.assert_array_equal(found, [*shifted, image])


def test_144_crops_are_googlenets():
    image, expected = noise(100, 200), []
    for side in (256, 288, 320, 352):
        x, edge = pillow(image, side, 2 * side), (side - 224) // 2
        for s in (x[:, :side], x[:, side // 2 : side // 2 + side], x[:, side:]):
            expected += [s[:224, :224], s[:224, -224:], s[-224:, :224], s[-224:, -224:]]
            expected += [s[edge:-edge, edge:-edge], pillow(s, 224, 224)]
    assert np.array_equal(views(image, IMAGENET, "144"), expected + [crop[:, ::-1] for crop in expected])


def test_multiscale_shows_the_whole_image_at_vggs_scales():
    shapes = [view.shape[:2] for view in views(noise(20, 30), IMAGENET, "multiscale")]
    assert shapes == [(256, 384), (384, 576), (512, 768)] * 2


@given(st.integers(1, 400), st.integers(1, 400), st.sampled_from(CROPS), st.booleans())
def test_any_shape_gives_views_that_fit_and_stay_small(height, width, crops, squash):
    found = views(noise(height, width), ModelInfo(ResizeRule((14, 14), 16, squash=squash)), crops)
    assert len(found) == {"center": 1, "ten": 10, "dense": 2, "multiscale": 6, "144": 144}[crops]
    if crops in ("dense", "multiscale"):
        assert all(min(v.shape[:2]) >= 16 and max(v.shape[:2]) <= 32 * (LONGEST + 1) for v in found)
    else:
        assert {view.shape for view in found} == {(14, 14, 3)}


def test_imagenets_protocols_are_refused_for_a_small_image_model():
    with pytest.raises(InputError, match="center or ten"):
        check_crops("dense", ResizeRule((32, 32)))
