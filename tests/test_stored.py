"""What a release stored must open in every later one. Never regenerate the folders in `stored/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from kerasrepr import load_model, train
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
