import csv
import json
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kerasrepr import InputError, compare, load_images, load_model, train
from kerasrepr.data.batches import Batches
from kerasrepr.data.imageset import texts
from kerasrepr.models import LeNet5

QUICK = {"epochs": 2, "batch_size": 16, "precision": "float32"}


@contextmanager
def stopping(after=3):
    """Stop whichever run comes to its batch number `after`."""
    original = Batches.__call__

    def batch(self, step, *arguments, **how):
        if step >= after:
            raise InputError("stopped")
        return original(self, step, *arguments, **how)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="stopped"):
        patch.setattr(Batches, "__call__", batch)
        yield


def listed(folder, split):
    with (folder / "split.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["split"] == split]


def assert_same_weights(*folders):
    for ours, theirs in zip(*(load_model(folder).get_weights() for folder in folders), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.fixture(scope="module")
def begun(colours, tmp_path_factory):
    """An unbroken run, and the same one stopped. Their images have since been moved away."""
    root = tmp_path_factory.mktemp("begun")
    data = shutil.copytree(colours, root / "data")
    train("lenet5", data, root / "unbroken", **QUICK)
    with stopping():
        train("lenet5", data, root / "stopped", **QUICK)
    shutil.rmtree(data)
    return root


@pytest.fixture
def stopped(begun, tmp_path):
    return shutil.copytree(begun / "stopped", tmp_path / "run")


@pytest.fixture
def data(colours, tmp_path):
    return shutil.copytree(colours, tmp_path / "moved")


def file_of(data, row):
    return data.joinpath(*Path(row["path"]).parts[-2:])


def test_added_renamed_relabelled_and_lost_held_out_files_change_no_weight(
    begun, stopped, data, make_images, caplog
):
    renamed, relabelled = (file_of(data, row) for row in listed(stopped, "train")[:2])
    renamed.rename(renamed.with_name("z.png"))
    relabelled.rename(data / "red" / "was-blue.png")
    file_of(data, listed(stopped, "val")[0]).unlink()
    make_images(data, per_class=1, seed=4)
    (data / "new").mkdir()
    (data / "red/4-0.png").rename(data / "new/4-0.png")
    table = (stopped / "split.csv").read_bytes()

    run = train("lenet5", data, stopped, resume=True, **QUICK)

    assert_same_weights(stopped, begun / "unbroken")
    assert run.results["val"]["images"] == len(listed(stopped, "val")) - 1
    assert (stopped / "split.csv").read_bytes() == table
    for words in ("Not used: 3 images", "another for 1 image", "was-blue.png", "Not scored: 1 image"):
        assert words in caplog.text
    renamed.with_name("z.png").unlink()
    assert train("lenet5", data, stopped, resume=True).record == run.record


def test_a_source_that_is_now_read_otherwise_changes_no_weight(begun, stopped, data, caplog):
    images = load_images(data)
    fewer = images.take(np.arange(len(images))[::-2])  # as when the rest are known for masks
    grouped = replace(fewer, groups=texts(f"patient{row % 3}" for row in range(len(fewer))))
    train("lenet5", grouped, stopped, resume=True, **QUICK)
    assert_same_weights(stopped, begun / "unbroken")
    assert "whose group it also trains on" in caplog.text


def test_a_lost_training_file_is_named_and_can_be_done_without(stopped, data):
    missing, changed = (file_of(data, row) for row in listed(stopped, "train")[:2])
    missing.unlink()
    changed.write_bytes(changed.read_bytes() + b"\0")
    with pytest.raises(InputError, match="needs 2 images") as refusal:
        train("lenet5", data, stopped, resume=True)
    assert f"{missing} is missing" in str(refusal.value) and f"{changed} has changed" in str(refusal.value)
    assert train("lenet5", data, stopped, resume=True, skip_unreadable=True).results["val"]["top1"] > 0.5


def test_other_labels_are_refused(stopped, data):
    swapped = load_images(data, label_map={"red": "blue", "blue": "red"})
    with pytest.raises(InputError, match=r"48 of them.*another label"):
        train("lenet5", swapped, stopped, resume=True)


def test_classes_that_are_now_merged_or_refused_stay_as_the_run_began(cli, data, tmp_path):
    images, table = load_images(data), tmp_path / "labels.csv"
    names = ("0", "0.0", "=1+1")
    with stopping():
        train("lenet5", replace(images, name=str(table), class_names=names), tmp_path / "merged", **QUICK)
    shutil.copytree(tmp_path / "merged", tmp_path / "refused")
    rows = [
        "path,label",
        *(f"{path},{names[n]}" for path, n in zip(images.paths, images.labels, strict=True)),
    ]
    for folder, more in (("merged", []), ("refused", ["nowhere.png,0"])):
        table.write_text("\n".join([*rows, *more]))
        options = ("--data", table, "--out", tmp_path / folder, "--precision", "float32")
        result = cli("train", "lenet5", *options, "--resume", "--json")
        assert json.loads(result.stdout)["classes"] == list(names)
    assert "A new run would be refused" in result.stderr
    assert_same_weights(tmp_path / "merged", tmp_path / "refused")


def test_a_fine_tuning_resumes_wherever_its_weights_are(begun, colours, tmp_path):
    weights = shutil.copytree(begun / "unbroken", tmp_path / "first")
    train("lenet5", colours, tmp_path / "unbroken", weights=weights, **QUICK)
    with stopping():
        train("lenet5", colours, tmp_path / "kept", weights=weights, **QUICK)
    without_copy = shutil.ignore_patterns("starting-weights")  # as release 0.2 left it
    shutil.copytree(tmp_path / "kept", tmp_path / "older", ignore=without_copy)
    moved = weights.rename(tmp_path / "moved")
    LeNet5(classes=3).save(tmp_path / "other.keras")

    def resume(folder, weights):
        return train("lenet5", colours, tmp_path / folder, weights=weights, resume=True, **QUICK).folder

    with pytest.raises(InputError, match=r"has weights .*first.*other\.keras"):
        resume("kept", tmp_path / "other.keras")
    with pytest.raises(InputError, match="Give its new place"):
        resume("older", weights)
    assert_same_weights(resume("older", moved / "model.keras"), tmp_path / "unbroken")
    shutil.rmtree(moved)
    assert_same_weights(resume("kept", weights), tmp_path / "unbroken")
    assert not (tmp_path / "kept/starting-weights").exists()


def test_the_target_is_the_one_that_the_run_began_with(colours, make_images, tmp_path):
    target = make_images(tmp_path / "target", seed=5)
    options = {"method": "mmd", "resume": True, **QUICK}
    train("lenet5", colours, tmp_path / "unbroken", target=target, **options)
    with stopping():
        train("lenet5", colours, tmp_path / "run", target=target, **options)
    with pytest.raises(InputError, match="The target differs"):
        train("lenet5", colours, tmp_path / "run", target=make_images(tmp_path / "other", seed=6), **options)
    moved = make_images(target.rename(tmp_path / "moved"), per_class=1, seed=7)
    (moved / "red/5-0.png").rename(tmp_path / "aside.png")
    with pytest.raises(InputError, match=r"moved.red.5-0\.png is missing"):
        train("lenet5", colours, tmp_path / "run", target=moved, **options)
    (tmp_path / "aside.png").rename(moved / "aside.png")
    train("lenet5", colours, tmp_path / "run", target=moved, **options)
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_the_later_runs_of_a_stopped_comparison_get_the_images_of_its_first(data, make_images, tmp_path):
    options = {"heads": ["own", "gap"], "seeds": 2, **QUICK}
    with stopping():
        compare("lenet5", data, tmp_path / "runs", **options)
    compare("lenet5", make_images(data, seed=3), tmp_path / "runs", **options)
    (data / "empty").mkdir()  # which a new comparison would refuse
    assert compare("lenet5", data, tmp_path / "runs", **options).images == len(
        listed(tmp_path / "runs/fast-own-all-seed0", "val")
    )
    tables = [table.read_bytes() for table in tmp_path.glob("runs/*/split.csv")]
    assert len(tables) == 4 and len(set(tables)) == 1
