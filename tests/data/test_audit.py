import cv2
import numpy as np
import pytest
from skimage import data as photos

from kerasrepr.data import ImageSet, digits
from kerasrepr.data.audit import audit
from kerasrepr.data.imageset import texts
from kerasrepr.errors import InputError


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def jpeg(pixels, quality):
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def in_memory(files, names=None, **fields):
    names = names or ["ab"[index % 2] for index in range(len(files))]
    paths = [f"file{index}" for index in range(len(files))]
    return ImageSet.from_names("set", paths, names, read=dict(zip(paths, files, strict=True)).get, **fields)


def noise(count, side=64, seed=0):
    return list(np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), "uint8"))


def tiles():
    return [photos.astronaut()[y : y + 104, x : x + 104] for y in (0, 130, 260, 400) for x in (20, 150, 280)]


@pytest.mark.parametrize("scenes", [tiles, lambda: noise(12, 104)], ids=["photos", "noise"])
def test_shifted_resized_and_recompressed_copies_are_joined_and_nothing_else(scenes):
    files = []
    for scene in scenes():
        whole = scene[:96, :96]
        files += [png(whole), jpeg(whole, 40), png(scene[4:100, 1:97]), png(np.roll(whole, 2, axis=1))]
        files += [png(cv2.resize(whole, (64, 64), interpolation=cv2.INTER_AREA))]
    found = audit(in_memory(files))
    assert list(found.clusters) == list(np.arange(12).repeat(5))
    assert len(set(found.identical)) == len(files)
    assert len(set(audit(in_memory(files), near=False).clusters)) == len(files)


def test_a_panning_video_is_one_cluster():
    frames = [photos.camera()[100:260, x : x + 160] for x in range(100, 200, 5)]
    clusters = audit(in_memory(list(map(png, frames + noise(30))), ["a"] * 50)).clusters
    assert np.bincount(clusters).tolist() == [20] + [1] * 30


def test_flat_tiny_and_recoloured_images_stay_apart():
    flat = [np.full((40, 40, 3), level, "uint8") for level in (0, 90, 91, 255)]
    shape = cv2.circle(np.zeros((40, 40, 1), "uint8"), (20, 20), 14, 200, -1)
    recoloured = [shape * np.array(colour, "uint8") for colour in ([1, 0, 0], [0, 1, 0])]
    assert len(set(audit(in_memory(list(map(png, flat + recoloured)))).clusters)) == 6
    assert len(set(audit(digits()).clusters)) == 1797


def test_a_class_of_lookalikes_does_not_collapse_and_keeps_its_true_copies(caplog):
    rng = np.random.default_rng(0)
    disc = cv2.circle(np.full((64, 64), 40, "uint8"), (32, 32), 22, 200, -1)
    eyes = [rng.normal(disc, 5).clip(0, 255).astype("uint8") for _ in range(60)]
    clusters = audit(in_memory([*map(png, eyes), jpeg(eyes[0], 90)])).clusters
    assert len(set(clusters)) == 60
    assert clusters[0] == clusters[-1]
    assert "look too much alike" in caplog.text


def test_drawings_are_copies_only_where_they_coincide():
    def disc(x, y):
        return cv2.circle(np.full((64, 64), 255, "uint8"), (x, y), 12, 0, -1)

    files = [png(disc(x, y)) for x in (26, 30) for y in (20, 23)]
    files += [jpeg(disc(26, 20), 40), png(cv2.resize(disc(26, 20), (96, 96)))]
    assert list(audit(in_memory(files)).clusters) == [0, 1, 2, 3, 0, 0]


def test_groups_join_through_copies_and_conflicts_are_judged_by_pixels():
    one, two, three, four, five = noise(5)
    bitmap = cv2.imencode(".bmp", two)[1].tobytes()
    files = [png(one), png(two), bitmap, png(three), png(four), png(five), png(five)]
    found = audit(in_memory(files, list("aabaabb"), groups=texts(["p", "p", "q", "q", "", "", ""])))
    assert list(found.clusters) == [0, 0, 0, 0, 1, 2, 2]
    assert list(found.conflicts) == [1, 2]
    assert list(found.formats[1:3]) == ["png", "bmp"]


def test_every_unreadable_file_is_named_and_the_rest_are_visited():
    good = png(noise(1)[0][:40])
    visited = {}
    found = audit(in_memory([b"", good, good[:200], b""]), visit=visited.__setitem__)
    assert (list(visited), list(found.sizes[1]), len(found.conflicts)) == ([1], [40, 64], 0)
    with pytest.raises(InputError, match=r"(?s)3 images.*file0 is empty.*file2 is damaged.*file3"):
        found.require_readable()


def test_the_fingerprint_follows_content_and_labels():
    files = list(map(png, noise(3)))
    sets = [in_memory(files), in_memory(files[::-1]), in_memory(files, list("abb")), in_memory(files)]
    first, *others, again = (audit(images).fingerprint for images in sets)
    assert first == again
    assert first not in others
