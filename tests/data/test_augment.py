import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasrepr.data import augment
from kerasrepr.data.augment import Augmentation
from kerasrepr.info import ResizeRule

RULE = ResizeRule((224, 224), 256)


def rng(seed=0):
    return np.random.default_rng(seed)


@given(
    st.integers(1, 3000), st.integers(1, 3000), st.sampled_from(augment.CROPS), st.floats(1, 2), st.booleans()
)
def test_every_crop_lies_inside_its_image(height, width, kind, zoom, squash):
    sizes = np.tile([height, width], (20, 1))
    rule = ResizeRule((224, 224), 256, squash=squash)
    boxes = augment.crop_boxes(sizes, rule, Augmentation(kind, zoom=zoom), rng())
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] >= 1).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= sizes).all()


@pytest.mark.parametrize(("kind", "lefts"), [("random", (0, 176)), ("square", (72, 104)), ("none", (88, 88))])
def test_crops_reach_as_far_as_their_kind_allows(kind, lefts):
    boxes = augment.crop_boxes(np.tile([256, 400], (4000, 1)), RULE, Augmentation(kind), rng())
    assert (boxes[:, 2:] == 224).all()
    assert (boxes[:, 1].min(), boxes[:, 1].max()) == lefts


def test_zoom_spans_vggs_training_scales():
    boxes = augment.crop_boxes(np.tile([512, 700], (4000, 1)), RULE, Augmentation(zoom=2), rng())
    scales = 224 * 512 / boxes[:, 2]
    assert np.quantile(scales, [0, 0.5, 1]) == pytest.approx([256, 384, 512], abs=8)


@pytest.mark.parametrize(("rule", "margin"), [(ResizeRule((6, 6), 8), 0), (ResizeRule((8, 8)), 1)])
@pytest.mark.parametrize("mirror", [True, False])
def test_the_views_are_exactly_every_patch_and_its_reflection(rule, margin, mirror):
    image = rng().integers(0, 256, (8, 8, 3), "uint8")
    field, side = np.pad(image, [(margin, margin)] * 2 + [(0, 0)], "reflect"), rule.crop[0]
    patches = [field[top : top + side, left : left + side] for top in range(3) for left in range(3)]
    patches += [patch[:, ::-1] for patch in patches if mirror]
    batch = np.empty((400, *rule.crop, 3), "uint8")
    augment.crop([image] * 400, rule, Augmentation(mirror=mirror), rng(), batch)
    assert {view.tobytes() for view in batch} == {patch.tobytes() for patch in patches}


def test_colour_noise_is_the_papers():
    pixels = np.clip(128 + rng().normal(size=(3200, 3)) @ [[40, 38, 35], [12, 0, -12], [3, -6, 3]], 0, 255)
    pixels = pixels.astype("uint8")
    _, singular, directions = np.linalg.svd(pixels / 255 - (pixels / 255).mean(axis=0), full_matrices=False)
    expected = (255 * directions.T * singular**2 / len(pixels))[:, ::-1]
    axes = augment.fit_color_axes(pixels.reshape(2, 40, 40, 3))
    np.testing.assert_allclose(axes * np.sign(axes[0]), expected * np.sign(expected[0]), rtol=1e-6)

    before = rng().integers(0, 256, (50, 4, 4, 3), "uint8")
    batch = before.copy()
    augment.add_color_noise(batch, axes, 0.5, rng(1))
    for image, original, alpha in zip(batch, before, rng(1).normal(0, 0.5, (50, 3)), strict=True):
        np.testing.assert_allclose(image, np.clip(original + axes @ alpha, 0, 255), atol=0.5)


def test_mixed_targets_follow_the_pixels():
    shares = []
    for seed in range(40):
        batch = np.stack([np.full((16, 16, 3), value, "uint8") for value in (0, 200)])
        targets = np.eye(2, dtype="float32")
        augment.mix(batch, targets, rng(seed))
        np.testing.assert_allclose(batch.mean(axis=(1, 2, 3)), targets @ [0, 200], atol=0.6)
        shares.append(targets[0, 1])
    assert np.quantile(shares, [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.15)


def test_distortion_and_erasing_touch_their_share_of_images():
    image = rng().integers(20, 230, (16, 16, 3), "uint8")
    distorted, erased = np.tile(image, (2, 600, 1, 1, 1))
    augment.distort(distorted, Augmentation(distort=0.5), rng())
    augment.erase(erased, 0.25, rng())
    assert 0.35 < (distorted != image).any(axis=(1, 2, 3)).mean() < 0.5  # weak operations change nothing
    assert (erased != image).any(axis=(1, 2, 3)).mean() == pytest.approx(0.25, abs=0.06)
