from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kerasrepr.data import ImageSet
from kerasrepr.data.audit import audit
from kerasrepr.data.imageset import texts
from kerasrepr.data.splits import divide, folds, per_class
from kerasrepr.errors import InputError


def read(path):
    """A file named by a number is a picture of it. Any other is unreadable."""
    return (
        cv2.imencode(".png", np.frombuffer(f"#{path}".encode(), "uint8")[None])[1].tobytes()
        if path.isdigit()
        else b""
    )


def pictures(numbers, names, **columns):
    fields = {name: texts(values) for name, values in columns.items()}
    return ImageSet.from_names("set", map(str, numbers), list(names), read=read, **fields)


def from_text(text):
    """Each word is split:class:picture."""
    splits, names, numbers = zip(*(word.split(":") for word in text.split()), strict=True)
    return pictures(numbers, names, splits=splits)


@pytest.mark.parametrize("audited", [True, False])
def test_a_tenth_is_held_out_and_new_files_move_no_old_ones(audited):
    def held(numbers):
        images = pictures(numbers, ("ab"[number % 2] for number in numbers))
        return set(images.paths[divide(images, audit(images) if audited else None).val])

    before, after = held(range(600)), held(range(999, -1, -1))
    assert before == {path for path in after if int(path) < 600}
    assert 70 < len(after) < 130


@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from("abc"), st.integers(0, 30)), min_size=8, max_size=40
    )
)
def test_no_picture_or_group_is_on_both_sides(rows):
    rows += [(100 + index, name, 100 + index) for index, name in enumerate("aabbcc")]
    numbers, names, groups = zip(*rows, strict=True)
    images = pictures(numbers, names, groups=map(str, groups))
    division = divide(images, audit(images))
    train, val = images.take(division.train), images.take(division.val)
    assert set(train.paths).isdisjoint(val.paths)
    assert set(train.groups).isdisjoint(val.groups)
    assert train.counts().all()
    assert val.counts().all()
    everything = np.concatenate([division.train, division.val, *division.left_out.values()])
    assert sorted(everything) == list(range(len(images)))


def test_leaks_leave_training_and_the_test_split_stays_whole():
    images = from_text(
        "train:a:1 train:b:2 train:a:3 train:b:4 val:b:4 val:a:5 test:a:3 test:a:5 train:a:6 train:b:6"
    )
    division = divide(images, audit(images))
    assert [list(rows) for rows in (division.train, division.val, division.test)] == [[0, 1], [4], [6, 7]]
    assert division.notes == (
        "Left out 2 images: in training, and also under another label.",
        "Left out 1 image: in training, with a copy in test.",
        "Left out 1 image: in validation, with a copy in test.",
        "Left out 1 image: in training, with a copy in validation.",
        "The validation split has no image of 'a'.",
        "The test split has no image of 'b'.",
    )


@pytest.mark.parametrize("fate", ["", "val:c:7 test:c:7"], ids=["never had", "lost to test"])
def test_a_class_that_val_lacks_is_held_out_of_training(fate):
    plenty = " ".join(f"train:{'ab'[number % 2]}:{number}" for number in range(100, 160))
    images = from_text(f"train:c:1 train:c:2 train:c:2 val:a:3 val:b:4 {plenty} {fate}")
    division = divide(images, audit(images))
    assert list(division.val) in ([0, 3, 4], [1, 2, 3, 4])
    assert len(division.train) + len(division.val) == 65
    assert any(note.endswith("for validation, which had no image of 'c'.") for note in division.notes)


@given(st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=1, max_size=5), st.integers(0, 99))
@example(["ab", "ac", "bd", "ce", "df", "ef"], 2)
def test_as_many_classes_are_held_out_as_any_division_of_the_patients_allows(patients, seed):
    patients = [*patients, "z", "z"]
    groups, names = zip(
        *((f"{seed}-{n}", name) for n, own in enumerate(patients) for name in own), strict=True
    )
    images = pictures(range(len(names)), names, groups=groups)

    def classes(sides, side):
        return {name for own, its in zip(patients, sides, strict=True) if its == side for name in own}

    divisions = product(["train", "val"], repeat=len(patients))
    most = max(len(classes(sides, "val")) for sides in divisions if classes(sides, "train") == set(names))
    division = divide(images, None)
    assert set(images.groups[division.train]).isdisjoint(images.groups[division.val])
    assert images.take(division.train).counts().all()
    assert np.count_nonzero(images.take(division.val).counts()) == most


def test_skipping_unreadable_images_is_explicit_and_counted():
    images = from_text("train:a:1 train:b:2 train:a:broken val:a:3 val:b:4")
    with pytest.raises(InputError, match="broken is empty"):
        divide(images, audit(images))
    division = divide(images, audit(images), skip_unreadable=True)
    assert (list(division.train), division.notes) == ([0, 1], ("Left out 1 image: unreadable.",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:a:1 train:a:2", "one class, 'a'"),
        ("train:a:1 val:b:2", "no training image of 'b'"),
        ("val:a:1 test:b:2", "no training split"),
        ("train:a:1 train:b:2 test:b:2", "No training image of 'b' remains"),
        ("train:a:1 train:a:1 train:b:2", "too small"),
    ],
)
def test_sets_that_cannot_be_trained_on(text, message):
    images = from_text(text)
    with pytest.raises(InputError, match=message):
        divide(images, audit(images))


def test_per_class_is_balanced_nested_and_seeded():
    images = pictures(range(50), "aabbb" * 10)
    few, more = per_class(images, 3, seed=1), per_class(images, 20, seed=1)
    assert list(images.take(few).counts()) == [3, 3]
    assert set(few) < set(more)
    assert set(few) != set(per_class(images, 3, seed=2))
    with pytest.raises(InputError, match="'a' has 20 images"):
        per_class(images, 21, seed=0)


@given(
    st.lists(st.lists(st.integers(1, 6), min_size=5, max_size=25), min_size=2, max_size=4), st.integers(2, 5)
)
def test_folds_keep_clusters_whole_and_classes_even(sizes, count):
    labels = np.arange(len(sizes)).repeat(list(map(sum, sizes)))
    clusters = np.arange(sum(map(len, sizes))).repeat(np.concatenate(sizes))
    for assigned in folds(labels, clusters, count, repeats=2, seed=0):
        assert len(set(zip(clusters, assigned, strict=True))) == clusters.max() + 1
        for label, members in enumerate(sizes):
            held = np.bincount(assigned[labels == label], minlength=count)
            assert held.min() > 0
            assert np.ptp(held) <= max(members)


def test_repeats_differ_and_too_few_groups_say_what_would_work():
    labels = np.arange(40) % 2
    first, second = folds(labels, np.arange(40), 5, 2, seed=0)
    assert not np.array_equal(first[:, None] == first, second[:, None] == second)
    with pytest.raises(InputError, match=r"'ill' has 3 .*Use --folds 3"):
        folds(labels, np.where(labels, np.arange(40) % 6, np.arange(40)), 5, 1, 0, ("well", "ill"))
