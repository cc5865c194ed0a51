import csv
import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from kerasrepr import imagenet
from kerasrepr.data import load_images
from kerasrepr.data.imageset import digest
from kerasrepr.errors import InputError
from kerasrepr.evaluation import evaluate, predict
from kerasrepr.evaluation.classes import match_classes
from kerasrepr.evaluation.ensemble import Ensemble
from kerasrepr.evaluation.evaluator import choose_split
from kerasrepr.files import write_csv
from kerasrepr.info import ModelInfo, ResizeRule


def info(*names, **fields):
    return ModelInfo(ResizeRule((8, 8)), class_names=names, **fields)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_classes_match_by_synset_or_name():
    model = info("crane bird", "Great Dane", "crane", "+1", "-1", synsets=("n1", "n2", "n3", "n4", "n5"))
    assert match_classes(["crane", "x", "crane"], ["n1", "n2", "n9"], model).tolist() == [0, 1, -1]
    assert match_classes(["n3", "great_dane", "0", "1", "-1"], (), model).tolist() == [2, 1, -1, -1, 4]
    assert match_classes(["a", "A", "b_c"], (), info("A", "a", "B c", "b C")).tolist() == [1, 0, -1]


def test_the_order_of_the_classes_does_not_matter_and_unknown_ones_are_refused(by_colour, colours):
    assert evaluate(by_colour(), colours).scores.top1 == 1
    with pytest.raises(InputError, match=r"'blue'.*--label-map"):
        evaluate(by_colour(("red", "green"), (0, 1)), colours)


def test_the_split_is_test_or_else_val_or_else_all(colours):
    images = load_images(colours)
    for splits, expected in [("train val test", "test"), ("train val", "val"), ("train", "all")]:
        divided = replace(images, splits=np.resize(np.array(splits.split(), object), len(images)))
        name, chosen = choose_split(divided, None)
        assert (name, len(chosen)) == (expected, len(images) // len(splits.split()))
    with pytest.raises(InputError, match="no val split"):
        choose_split(images, "val")


def test_several_models_are_paired_and_averaged_from_one_reading(by_colour, colours, tmp_path):
    images, reads = load_images(colours), []
    counted = replace(images, read=lambda path: reads.append(path) or images.read(path))
    models = [by_colour(), by_colour(("blue", "red", "green"), (2, 1, 0))]  # takes red for green

    good, poor, mean = evaluate(models, counted, ensemble=True, precision="float32")

    assert sorted(reads) == sorted(images.paths)
    assert (good.versus_first, poor.scores.recall) == (None, {"blue": 1, "red": 0, "green": 0})
    assert poor.versus_first.difference == pytest.approx(-2 / 3)
    np.testing.assert_allclose(
        mean.label_probabilities, (good.label_probabilities + poor.label_probabilities) / 2
    )


def test_an_ensemble_aligns_thresholds_and_refuses_other_classes():
    assert Ensemble(
        [info("a", "b", threshold=0.2), info("b", "a", threshold=0.6)]
    ).info.threshold == pytest.approx(0.3)
    with pytest.raises(InputError, match="different classes"):
        Ensemble([info("a", "b"), info("a", "b", "c")])


def test_a_threshold_decides(by_colour, colours):
    images = load_images(colours)
    model = by_colour(("red", "green"), (0, 1), threshold=0.01)
    assert evaluate(model, images.take(images.labels > 0)).scores.recall == {"red": 0, "green": 1}


def test_training_images_are_recognised_by_their_content(by_colour, colours, tmp_path, caplog, monkeypatch):
    by_colour().save(tmp_path / "model.keras")
    digests = [digest(Path(path).read_bytes()) for path in load_images(colours).paths]
    rows = [("moved", "blue", "train" if at < 10 else "val", value) for at, value in enumerate(digests)]
    write_csv(tmp_path / "split.csv", ("path", "label", "split", "digest"), rows)

    monkeypatch.setenv("HOME", str(tmp_path))
    assert evaluate("~", colours).scores.images == 62
    assert "10 of the 72 images trained ~. Only the other 62" in caplog.text
    assert [one.scores.images for one in evaluate([by_colour(), "~"], colours)] == [62, 62]

    images = load_images(colours)
    patients = replace(images, groups=np.array([f"p{row // 4}" for row in range(72)], object))
    assert evaluate("~", patients).left_out == 12
    divided = replace(patients, splits=np.array(["train"] * 10 + ["test"] * 62, object))
    assert evaluate("~", divided).left_out == 2  # of a patient whose other images are in train
    with pytest.raises(InputError, match=r"none is left.*--include-trained"):
        evaluate("~", images.take(range(10)))
    training = replace(images, splits=np.full(72, "train", object))
    assert evaluate("~", training).scores.images == 62
    assert evaluate("~", training, split="train").scores.images == 72

    found = evaluate("~", colours, include_trained=True).to_json()
    assert (found["trained_on"], found["unseen"]["images"]) == (10, 62)
    assert "so its score is too high" in caplog.text


def test_a_subset_of_imagenet_with_its_files(by_colour, tmp_path):
    tench, kit_fox = 0, imagenet.SYNSETS.index("n02119789")
    channels = np.full(1000, 2)
    channels[[tench, kit_fox]] = 0, 1
    model = by_colour(imagenet.NAMES, channels, synsets=imagenet.SYNSETS, pretrained_on="imagenet")
    files = {"n01440764/n01440764_7": "red", "n02119789/ILSVRC2012_val_1": "lime", "n02119789/z": "red"}
    for name, colour in files.items():
        (path := tmp_path / "data" / f"{name}.JPEG").parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), colour).save(path)
    out = tmp_path / "out"

    evaluate(model, tmp_path / "data", out=out, include_trained=True)

    rows = [(row["label"], row["predicted"], row["trained_on"]) for row in table(out / "images.csv")]
    assert rows == [("tench", "tench", "1"), ("kit fox", "kit fox", "0"), ("kit fox", "tench", "0")]
    assert table(out / "classes.csv")[1].items() >= {"recall": "0.5000", "mistaken_for": "tench"}.items()
    assert np.loadtxt(out / "submission.txt", int)[:, 0].tolist() == [1, 449, 449]  # the devkit's IDs
    assert json.loads((out / "evaluation.json").read_text())["top1"] == pytest.approx(2 / 3)
    assert {path.name for path in out.glob("*.png")} == {"confusion.png", "mistakes.png"}
    with pytest.raises(InputError, match="Change --out"):
        evaluate(model, tmp_path / "data", out=out)

    first, *_ = predict(model, tmp_path / "data", top=1, submission=tmp_path / "test.txt")
    assert len(first.predictions) == 1
    assert (tmp_path / "test.txt").read_text() == (out / "submission.txt").read_text()


def test_a_file_name_that_is_not_unicode_reaches_the_tables_and_pictures(by_colour, tmp_path):
    (tmp_path / "data" / "red").mkdir(parents=True)
    try:
        Image.new("RGB", (8, 8), "blue").save(tmp_path / "data" / "red" / os.fsdecode(b"caf\xe9.png"))
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode")
    evaluate(by_colour(), tmp_path / "data", out=tmp_path)
    assert table(tmp_path / "images.csv")[0]["path"].endswith(r"caf\udce9.png")
    assert (tmp_path / "mistakes.png").is_file()


def test_unreadable_files_are_all_named_and_skipped_only_on_request(by_colour, colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    for name in ("blue/0-1.png", "red/0-9.png"):
        (data / name).write_bytes(b"broken")
    with pytest.raises(InputError, match=r"(?s)--skip-unreadable.*0-1\.png.*0-9\.png"):
        evaluate(by_colour(), data)
    found = evaluate(by_colour(), data, skip_unreadable=True)
    assert (found.scores.images, found.scores.top1, len(found.unreadable)) == (70, 1, 2)


def test_intervals_and_the_paired_test_go_by_patient(by_colour, colours):
    images = load_images(colours)
    patients = replace(images, groups=np.array([f"p{row // 12}" for row in range(72)], object))
    models = [by_colour(), by_colour(channels=(1, 0, 2))]
    (_, alone), (_, grouped) = evaluate(models, images), evaluate(models, patients)
    assert grouped.scores.groups == 6
    assert grouped.scores.top1_interval == pytest.approx(binomtest(2, 6).proportion_ci(method="wilson"))
    assert alone.versus_first.p_value < 1e-9 and grouped.versus_first.p_value == pytest.approx(2 / 2**4)


def test_a_full_disk_leaves_the_folder_free_for_another_try(by_colour, colours, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("kerasrepr.reports.evaluation.plot_confusion", full)
        evaluate(by_colour(), colours, out=tmp_path)
    evaluate(by_colour(), colours, out=tmp_path)
    assert len(table(tmp_path / "images.csv")) == 72
