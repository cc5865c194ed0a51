import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_image

from kerasrepr.data import ImageSet, digits
from kerasrepr.data.mirror import mirror_keeps_class

PHOTO = load_sample_image("china.jpg")


def scene(index, points=0):
    """A patch of a photo, mirrored by chance, with an arrow anywhere in it that points left or right."""
    rng = np.random.default_rng(index)
    top, left, x, y = rng.integers((0, 0, 12, 12), (360, 570, 52, 52))
    image = Image.fromarray(PHOTO[top : top + 64, left : left + 64][:, :: rng.choice([1, -1])])
    if points:
        ImageDraw.Draw(image).polygon(
            [(x + 9 * points, y), (x - 9 * points, y - 7), (x - 9 * points, y + 7)], "red"
        )
    return np.array(image)


def keeps(pictures, names, clusters=None):
    images = ImageSet.from_names("made", map(str, range(len(names))), names)
    clusters = np.arange(len(names)) if clusters is None else clusters
    return mirror_keeps_class(images, clusters, pictures.__getitem__)


def test_two_opposite_classes_among_others_are_found_and_named(caplog):
    ways = {"left": -1, "right": 1, "plain": 0, "other": 0}
    names = list(ways) * 50
    with caplog.at_level("INFO", "kerasrepr"):
        assert not keeps([scene(index, ways[name]) for index, name in enumerate(names)], names)
    assert "makes 'left' look like 'right'" in caplog.text


@pytest.mark.parametrize("each", [1, 5, 60])
def test_photos_are_mirrored_whatever_their_classes_are_called(each):
    assert keeps(
        [scene(index, index % 2 * (-1) ** (index // 2)) for index in range(2 * each)], ["0", "1"] * each
    )


def test_a_caption_on_every_image_is_no_reason():
    pictures = [scene(index) for index in range(120)]
    for picture in pictures:
        picture[:8, :24] = 255
    assert keeps(pictures, ["a", "b"] * 60)


def test_copies_count_once():
    pair = [scene(0), scene(0)[:, ::-1].copy()]
    assert not keeps(pair * 40, ["a", "b"] * 40)
    assert keeps(pair * 40, ["a", "b"] * 40, np.arange(80) % 2)


def test_symmetric_images_are_mirrored_and_digits_are_not():
    assert keeps([np.full((8, 8, 3), index, np.uint8) for index in range(80)], ["a", "b"] * 40)
    assert not mirror_keeps_class(digits(), np.arange(1797))
