import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from kerasrepr.data import ImageSet, load_images
from kerasrepr.data.imageset import texts
from kerasrepr.errors import InputError
from kerasrepr.transfer import StudySettings
from kerasrepr.transfer.cohort import admit, admit_outside, define_task, require_every_class, set_test_apart
from kerasrepr.transfer.folder import begin
from kerasrepr.transfer.settings import SVM_IMAGES, choose_methods


def labelled(**counts):
    names = [name for name, size in counts.items() for _ in range(size)]
    return ImageSet.from_names("set", map(str, range(len(names))), names)


@pytest.mark.parametrize(
    ("counts", "positive", "expected"),
    [
        ({"a": 1, "b": 1, "c": 1}, [], ["a", "b", "c"]),
        ({"a": 1, "b": 1, "c": 1}, ["a"], ["not a", "a"]),
        ({"a": 1, "b": 1, "c": 1}, ["c, a"], ["b", "a + c"]),
        ({"a, b": 1, "c": 1}, ["a, b"], ["c", "a, b"]),
        ({"ulcer": 9, "cyst": 2}, [], ["ulcer", "cyst"]),
        ({"Normal": 2, "Effusion": 9}, [], ["Normal", "Effusion"]),
        ({"no_tumor": 2, "tumor": 9}, [], ["no_tumor", "tumor"]),
        ({"Non-cancer": 2, "nodule": 9}, [], ["Non-cancer", "nodule"]),
    ],
)
def test_the_positive_class_comes_second(counts, positive, expected):
    assert list(dict.fromkeys(define_task(labelled(**counts), positive).values())) == expected


@pytest.mark.parametrize(("positive", "message"), [(["z"], "Unknown class 'z'"), (["a", "b"], "every class")])
def test_a_wrong_positive_class_is_refused(positive, message):
    with pytest.raises(InputError, match=message):
        define_task(labelled(a=1, b=1), positive)


def test_conflicts_are_judged_after_merging(make_images, tmp_path):
    folder = make_images(tmp_path, per_class=3)
    shutil.copy(folder / "blue/0-0.png", folder / "green/copy.png")
    images = load_images(folder)
    assert not admit(images, define_task(images, ["red"]), StudySettings()).excluded
    cohort = admit(images, define_task(images, ["blue"]), StudySettings())
    assert cohort.to_json()["excluded"] == {"the same image under two labels": 2}
    assert len(cohort.images) == len(cohort.clusters) == len(cohort.cues) == 8


def test_a_recipe_may_change_until_a_network_is_finished(tmp_path):
    plan = {"data": "numbered", "image_size": None, "recipe": {"batch_size": "9999"}}
    begin(tmp_path, plan).put("auto-1", {"logits": np.eye(2)})
    store = begin(tmp_path, {**plan, "recipe": {}})
    assert store.get("auto-1")
    store.put("scratch-1", {"logits": np.eye(2)})
    with pytest.raises(InputError, match="differs in: recipe"):
        begin(tmp_path, plan)
    (store.folder / "plan.json").write_text("{")
    with pytest.raises(InputError, match=r"damaged.*delete .*\.unfinished"):
        begin(tmp_path, plan)


def test_folds_that_an_earlier_release_made_from_other_groups_are_computed_again(tmp_path):
    plan = {"data": "ungrouped", "folds": 5, "image_size": None, "recipe": {}}
    (store := begin(tmp_path, plan)).put("auto-1", {"logits": np.eye(2)})
    with pytest.raises(InputError, match="differs in: data"):
        begin(tmp_path, {**plan, "data": "grouped"})
    (store.folder / "plan.json").write_text(json.dumps({"format_version": 1, **plan}))
    with pytest.raises(InputError, match="differs in: data, folds"):
        begin(tmp_path, {**plan, "data": "grouped", "folds": 3})
    assert store.get("auto-1")
    assert not begin(tmp_path, {**plan, "data": "grouped"}).get("auto-1")


def test_unreadable_images_stop_it_unless_skipped(make_images, tmp_path):
    (make_images(tmp_path, per_class=2) / "red/bad.png").write_bytes(b"no")
    images = load_images(tmp_path)
    with pytest.raises(InputError, match=r"bad\.png"):
        admit(images, define_task(images, []), StudySettings())
    skipped = admit(images, define_task(images, []), StudySettings(skip_unreadable=True))
    assert skipped.to_json()["excluded"] == {"unreadable": 1}


def test_an_outside_set_loses_shared_images_and_patients(make_images, tmp_path):
    inside = replace(load_images(make_images(tmp_path / "in", per_class=2)), groups=texts("abcdef"))
    make_images(tmp_path / "out", per_class=2, seed=1)
    shutil.copy(tmp_path / "in/red/0-0.png", tmp_path / "out/red/1-1.png")
    outside = replace(load_images(tmp_path / "out"), groups=texts("avwxyz"))
    task = define_task(inside, ["red"])
    cohort = admit(inside, task, StudySettings())
    assert "".join(admit_outside(outside, cohort, task, StudySettings()).images.groups) == "vwxy"
    with pytest.raises(InputError, match="no outside set"):
        admit_outside(inside, cohort, task, StudySettings())
    with pytest.raises(InputError, match="study lacks: 'pink'"):
        admit_outside(replace(outside, class_names=("blue", "green", "pink")), cohort, task, StudySettings())


def test_supplied_splits_are_audited(make_images, tmp_path):
    make_images(tmp_path / "train", per_class=2)
    make_images(tmp_path / "test", per_class=1, seed=1)
    shutil.copy(tmp_path / "train/red/0-0.png", tmp_path / "test/red")
    images = load_images(tmp_path)
    facts = admit(images, define_task(images, []), StudySettings()).facts
    assert (facts["supplied_splits"], facts["leaking_into_training"]) == ({"train": 6, "test": 4}, 1)


def test_an_outside_sets_other_splits_are_counted_as_left_out(make_images, tmp_path):
    inside = load_images(make_images(tmp_path / "in", per_class=2))
    make_images(tmp_path / "out/train", per_class=2, seed=1)
    make_images(tmp_path / "out/test", per_class=1, seed=2)
    task = define_task(inside, [])
    outside = admit_outside(
        load_images(tmp_path / "out"), admit(inside, task, StudySettings()), task, StudySettings()
    )
    assert (len(outside.images), outside.to_json()["excluded"]) == (3, {"not in the test split": 6})


def test_a_class_of_two_is_not_sent_to_other_fold_counts(make_images, tmp_path):
    images = load_images(make_images(tmp_path, per_class=2))
    with pytest.raises(InputError, match=r"needs 3 independent groups.*'blue' has 2.*Add images"):
        require_every_class(admit(images, define_task(images, []), StudySettings()))


def test_methods_follow_the_data():
    few, many = labelled(a=2, b=2), labelled(a=SVM_IMAGES, b=1)
    assert choose_methods(["x2, X1"], ["x1", "x2"], few, 2) == ["auto", "x1", "x2", "shortcut"]
    assert "handcrafted-mask" in choose_methods(["quick"], ["x"], replace(few, masks=texts("abcd")), 2)
    assert choose_methods(["all"], ["x"], many, 2) == ["auto", "fine-tune", "scratch", "shortcut"]
    for name, images, message in [
        ("x", many, "5,000"),
        ("handcrafted-mask", few, "mask for"),
        ("y", few, "Unknown"),
    ]:
        with pytest.raises(InputError, match=message):
            choose_methods([name], ["x"], images, 2)


def test_the_paper_has_five_folds_for_skin_and_ten_for_ears():
    folds = [StudySettings(protocol="paper", domain=d).resolved(labelled(a=1)).folds for d in ("skin", "ear")]
    assert np.array_equal(folds, [5, 10])


def test_pooled_splits_are_announced_with_the_way_to_hold_one_out(colours, caplog):
    source = replace(load_images(colours), splits=np.resize(np.array(["train", "val", "test"], object), 72))
    with caplog.at_level("INFO", "kerasrepr"):
        assert set_test_apart(source, None) == (source, None)
    assert "(train 24, val 24, test 24) are pooled" in caplog.text and f"--test {colours}" in caplog.text
    inside, outside = set_test_apart(source, replace(source))
    assert (set(inside.splits), set(outside.splits)) == ({"train", "val"}, {"test"})
