import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance
from skimage import data as photos

from kerasrepr.data import ImageSet
from kerasrepr.data.audit import audit
from kerasrepr.data.imageset import texts
from kerasrepr.data.joining import joined
from kerasrepr.data.splits import divide, folds

TURNS = list(Image.Transpose)
MIRROR = Image.Transpose.FLIP_LEFT_RIGHT


def saved(picture, quality=None):
    file = io.BytesIO()
    picture.save(file, **({"format": "jpeg", "quality": quality} if quality else {"format": "png"}))
    return file.getvalue()


def image_set(files, labels, paths=None, **fields):
    files = dict(zip(paths or map(str, range(len(files))), files, strict=True))
    return ImageSet.from_names("set", files, list(map(str, labels)), read=files.get, **fields)


def scenes():
    whole = photos.astronaut()
    return [
        Image.fromarray(whole[y : y + 90, x : x + 130]) for y in (0, 130, 260, 400) for x in (20, 120, 220)
    ]


def noise(count, shape):
    return list(map(Image.fromarray, np.random.default_rng(0).integers(0, 256, (count, *shape, 3), "uint8")))


EDITS = {
    "exact": saved,
    "recompressed": lambda picture: saved(picture, 40),
    "resized": lambda picture: saved(picture.resize((64, 64)), 80),
    "brightened": lambda picture: saved(ImageEnhance.Brightness(picture).enhance(1.2), 70),
    "darkened": lambda picture: saved(ImageEnhance.Brightness(picture).enhance(0.55), 70),
    "gamma": lambda picture: saved(picture.point(lambda level: 255 * (level / 255) ** 0.6), 70),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_turned_copy_joins_its_original_and_no_split_parts_them(edit):
    originals = scenes()
    copies = [edit(scene.transpose(TURNS[number % 7])) for number, scene in enumerate(originals)]
    images = image_set([*map(saved, originals), *copies], "ab" * 12)
    found = audit(images)
    assert list(found.clusters) == [*range(12)] * 2
    assert list(audit(images).clusters) == list(found.clusters)  # from the cache
    val = divide(images, found).val
    assert set(val) == set((val + 12) % 24)
    assigned = folds(images.labels, found.clusters, 3, 2, seed=0)
    assert np.array_equal(assigned[:, :12], assigned[:, 12:])


@given(st.integers(2, 50), st.integers(2, 50), st.sampled_from(TURNS))
def test_exact_turns_join_at_any_size(height, width, turn):
    one, other = noise(2, (height, width))
    found = audit(image_set(list(map(saved, [one, other, one.transpose(turn)])), "abb"))
    assert (list(found.clusters), len(found.conflicts)) == ([0, 1, 0], 0)


def test_tiny_turned_copies_are_found_again_from_the_cache():
    one, other = noise(2, (20, 200))
    images = image_set(list(map(saved, [one, other, one.transpose(MIRROR)])), "aaa")
    assert [list(audit(images).clusters) for _ in range(2)] == [[0, 1, 0]] * 2


def test_the_quick_search_of_a_large_set_finds_every_turn(monkeypatch):
    monkeypatch.setattr("kerasrepr.data.audit.candidates.MANY", 0)
    monkeypatch.setattr("kerasrepr.data.audit.candidates.KEYS", 50)
    rng = np.random.default_rng(0)
    coarse = rng.integers(0, 256, (140, 6, 6), "uint8")
    originals = [
        Image.fromarray(cv2.resize(each, (40, 40), interpolation=cv2.INTER_CUBIC)) for each in coarse
    ]
    copies = [saved(each.transpose(TURNS[number % 7]), 70) for number, each in enumerate(originals)]
    assert list(audit(image_set([*map(saved, originals), *copies], "a" * 280)).clusters) == [*range(140)] * 2


def arrows(count):
    rng = np.random.default_rng(0)
    for x, y in rng.integers(20, 44, (count, 2)):
        picture = Image.fromarray(rng.integers(0, 128, (8, 8), "uint8")).resize((64, 64))
        ImageDraw.Draw(picture).polygon([(x + 16, y), (x - 12, y - 14), (x - 12, y + 14)], "white")
        yield picture


def test_a_class_made_by_mirroring_another_is_kept_whole_and_in_pairs():
    right = list(arrows(30))
    images = image_set(
        [*map(saved, right), *(saved(each.transpose(MIRROR)) for each in right)], "r" * 30 + "l" * 30
    )
    found = audit(images)
    division = divide(images, found)
    assert list(found.clusters) == [*range(30)] * 2
    assert (len(found.conflicts), division.left_out) == (0, {})
    assert images.take(division.val).counts().all()


def test_mirror_image_classes_of_different_pictures_share_no_cluster():
    pictures = [each.transpose(MIRROR) if number % 2 else each for number, each in enumerate(arrows(80))]
    clusters = audit(image_set(list(map(saved, pictures)), "rl" * 40)).clusters
    assert set(clusters[::2]).isdisjoint(clusters[1::2])


def test_a_video_and_its_mirror_image_under_another_label_are_one_cluster():
    frames = [Image.fromarray(photos.camera()[100:260, x : x + 160]) for x in range(100, 250, 5)]
    files = [*map(saved, frames), *(saved(frame.transpose(MIRROR)) for frame in frames)]
    files += map(saved, noise(80, (32, 32)))
    clusters = audit(image_set(files, "a" * 30 + "b" * 30 + "ab" * 40)).clusters
    assert np.bincount(clusters).tolist() == [60] + [1] * 80


@pytest.mark.parametrize("centre", [(32, 32), (24, 28)], ids=["symmetric", "lopsided"])
def test_turns_do_not_chain_images_of_one_template_and_still_find_their_copies(centre):
    rng = np.random.default_rng(0)
    disc = cv2.circle(np.full((65, 65), 40, "uint8"), centre, 20, 200, -1)
    eyes = [Image.fromarray(rng.normal(disc, 5).clip(0, 255).astype("uint8")) for _ in range(40)]
    files = [*map(saved, eyes), *(saved(eye.transpose(MIRROR), 95) for eye in eyes)]
    assert list(audit(image_set(files, "ab" * 40)).clusters) == [*range(40)] * 2


@pytest.mark.parametrize("near", [True, False])
def test_names_that_differ_only_after_rf_join_within_a_class(near):
    paths = ["train/a/1_jpg.rf.0a.jpg", "valid/a/1_jpg.rf.1b.jpg", "train/b/1_jpg.rf.2c.jpg"]
    paths += ["train/a/11_jpg.rf.3d.jpg", "x.rf.1/a/2.jpg", "x.rf.2/a/3.jpg"]
    images = image_set(list(map(saved, noise(6, (8, 8)))), "aabaaa", paths)
    assert list(audit(images, near=near).clusters) == [0, 0, 1, 2, 3, 4]


def test_namesakes_are_seen_across_two_sources_and_without_an_audit():
    paths = ["p.rf.1.jpg", "q.rf.1.jpg", "r.rf.1.jpg", "p.rf.2.jpg", "s.rf.1.jpg"]
    splits = texts(["train"] * 3 + ["val"] * 2)
    images = image_set(list(map(saved, noise(5, (8, 8)))), "aabab", paths, splits=splits)
    assert list(divide(images, None).train) == [1, 2]
    assert list(audit(joined(images.split("train"), images.split("val"))).clusters) == [0, 1, 2, 0, 3]
