import cv2
import numpy as np
import pytest
from skimage import data as photos
from sklearn.datasets import load_digits

from kerasrepr.data import ImageSet
from kerasrepr.data.audit import audit
from kerasrepr.data.imageset import texts
from kerasrepr.data.splits import divide

COUNT = 240


def image_set(pictures, labels, **fields):
    files = {str(row): cv2.imencode(".png", picture)[1].tobytes() for row, picture in enumerate(pictures)}
    return ImageSet.from_names("set", files, list(map(str, labels)), read=files.get, **fields)


def enlarged_digits(interpolation):
    digits = load_digits()
    chosen = np.flatnonzero(digits.target < 2)[:COUNT]  # the most alike
    small = (digits.images[chosen] * 15).astype("uint8")
    return [cv2.resize(digit, (64, 64), interpolation=interpolation) for digit in small], digits.target[
        chosen
    ]


def chests(noise):
    """Two lungs that vary a little, and a nodule in every second picture."""
    rng, pictures = np.random.default_rng(0), []
    y, x = np.mgrid[:96, :96] / 96
    for row in range(COUNT):
        picture = 170 - 240 * (x - 0.5) ** 2
        for side in (0.3, 0.7):
            across, down, width, height = rng.normal((side, 0.5, 0.14, 0.3), 0.02)
            picture -= 45 * (1 - np.tanh(3 * (((x - across) / width) ** 2 + ((y - down) / height) ** 2 - 1)))
        across, down = rng.uniform(0.25, 0.75, 2)
        picture += row % 2 * 50 * np.exp(-((x - across) ** 2 + (y - down) ** 2) / 0.004)
        pictures.append(rng.normal(picture, noise).clip(0, 255).astype("uint8"))
    return pictures, np.arange(COUNT) % 2


@pytest.fixture(
    scope="module",
    params=[
        (enlarged_digits, cv2.INTER_CUBIC),
        (enlarged_digits, cv2.INTER_NEAREST),
        (chests, 0),
        (chests, 8),
    ],
    ids=["smooth digits", "blocky digits", "smooth chests", "noisy chests"],
)
def lookalikes(request):
    make, argument = request.param
    return make(argument)


def test_lookalikes_stay_in_training_and_true_copies_of_test_images_leave_it(lookalikes):
    pictures, labels = lookalikes
    copies = [
        cv2.imdecode(cv2.imencode(".jpg", pictures[0], [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 0),
        cv2.resize(pictures[1], (48, 48), interpolation=cv2.INTER_AREA),
        cv2.resize(pictures[2], (150, 150)),
        cv2.convertScaleAbs(pictures[3], alpha=0.8, beta=20),
    ]
    splits = texts(["test"] * 48 + ["train"] * (COUNT - 48 + len(copies)))
    images = image_set(pictures + copies, [*labels, *labels[: len(copies)]], splits=splits)
    (left_out,) = divide(images, audit(images)).left_out.values()
    assert list(left_out) == list(range(COUNT, len(images)))


def test_more_lookalikes_do_not_move_the_hold_out(lookalikes):
    images = image_set(*lookalikes)
    half = images.take(range(COUNT // 2))
    before, after = (divide(each, audit(each)).val for each in (half, images))
    assert list(before) == list(after[after < len(half)])


def test_frames_that_turn_and_zoom_under_a_fixed_rim_are_one_cluster():
    rng = np.random.default_rng(0)
    rim = cv2.GaussianBlur(cv2.circle(np.zeros((160, 160)), (80, 80), 78, 1, -1), (0, 0), 5)
    frames = []
    for scene in (photos.camera()[100:260, 180:340], photos.astronaut()[20:180, 140:300, 0]):
        for step in range(8):
            moved = cv2.warpAffine(scene, cv2.getRotationMatrix2D((60, 70), 2 * step, 1 + step / 50), None)
            frames.append(rng.normal(moved * rim, 3).clip(0, 255).astype("uint8"))
    assert list(audit(image_set(frames, [0] * 16)).clusters) == [0] * 8 + [1] * 8
