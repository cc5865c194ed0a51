"""What a release stored must open in every later one. Never regenerate the folders in `stored/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from kerasrepr import InputError, compare, load_model, train
from kerasrepr.export import export_model
from kerasrepr.models import update_info
from kerasrepr.transfer import Study

STORED = Path(__file__).parent / "stored"
IMAGES = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3)).astype("float32")


@pytest.mark.parametrize("name", ["run-1", "study-1"])
def test_a_stored_model_gives_its_stored_answers(name):
    expected = json.loads((STORED / "answers.json").read_text())[name]
    np.testing.assert_allclose(load_model(STORED / name)(IMAGES), expected, atol=1e-4)


def test_a_stored_run_is_read_and_a_stopped_one_continues(make_images, tmp_path):
    data = make_images(tmp_path / "data", suffix=".bmp")  # uncompressed, so the bytes never change
    options = {"head": "dap", "precision": "float32", "resume": True}
    finished, resumed = (
        train("lenet5", data, shutil.copytree(STORED / name, tmp_path / name), **options)
        for name in ("run-1", "stopped-run-1")
    )
    assert finished.record == json.loads((STORED / "run-1" / "run.json").read_text())
    # The stopped run is the same one, so only the hardware's rounding may set them apart.
    np.testing.assert_allclose(*(load_model(run.folder)(IMAGES) for run in (finished, resumed)), atol=2e-4)
    histories = [(run.folder / "history.csv").read_text().splitlines() for run in (finished, resumed)]
    assert histories[1][:2] == (STORED / "stopped-run-1" / "history.csv").read_text().splitlines()
    assert len(histories[0]) == len(histories[1]) == 3


def test_a_stored_study_is_read():
    assert Study.open(STORED / "study-1").results["methods"]["auto"]["balanced_accuracy"] == 1


def test_a_run_that_was_stopped_in_its_second_stage_ends_as_it_would_have(make_images, tmp_path):
    data = make_images(tmp_path / "data", suffix=".bmp")
    folder = shutil.copytree(STORED / "staged-run-1", tmp_path / "run")
    options = {"head": "gap", "method": "fitnets", "teacher": STORED / "run-1", "precision": "float32"}
    train("lenet5", data, folder, resume=True, **options)
    expected = json.loads((STORED / "answers.json").read_text())["staged-run-1"]
    np.testing.assert_allclose(load_model(folder)(IMAGES), expected, atol=2e-4)


def test_a_stored_comparison_keeps_its_scores_and_takes_another_head(make_images, tmp_path):
    data = make_images(tmp_path / "data", suffix=".bmp")
    folder = shutil.copytree(STORED / "comparison-1", tmp_path / "comparison")
    stored = json.loads((folder / "comparison.json").read_text())["rows"]
    heads = ["gap", "gmp", "gap+gmp"]
    compare("lenet5", data, folder, heads=heads, seeds=2, epochs=1, precision="float32")
    *rows, added = json.loads((folder / "comparison.json").read_text())["rows"]
    assert rows == stored and added["variant"] == "gap+gmp"
    for model in (STORED / "comparison-1").glob("*/model.keras"):
        assert (folder / model.parent.name / model.name).read_bytes() == model.read_bytes()
    old, new = (json.loads((folder / f"fast-{head}-all-seed0/run.json").read_text()) for head in heads[::2])
    assert old["recipe"].items() <= new["recipe"].items() and old["data"]["images"] == new["data"]["images"]


def test_a_stored_export_takes_a_new_version_of_the_same_classes_only(tmp_path):
    folder, model = shutil.copytree(STORED / "export-1", tmp_path / "served"), load_model(STORED / "run-1")
    other = load_model(STORED / "run-1")
    update_info(other, class_names=("a", "b", "c"))
    with pytest.raises(InputError, match=r"has the classes.*blue"):
        export_model(other, folder)
    assert export_model(model, folder).folder == folder / "2"
