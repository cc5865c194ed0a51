"""The main commands of an installed copy. Under pytest, a deprecation that they cause is an error."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import kerasrepr
from kerasrepr_apps.cli import main

os.environ.update(HF_HUB_OFFLINE="1", KERASREPR_CACHE="off")


def run(command):
    main(command.split(), standalone_mode=False)


def make_images(folder, seed):
    rng = np.random.default_rng(seed)
    for name, colour in {"blue": (60, 60, 190), "red": (190, 60, 60)}.items():
        Path(folder, name).mkdir(parents=True)
        for index in range(24):
            pixels = np.clip(rng.normal(colour, 40, (32, 32, 3)), 0, 255).astype("uint8")
            Image.fromarray(pixels).save(Path(folder, name, f"{index}.png"))


def test_the_installed_copy_is_under_test():
    assert Path(kerasrepr.__file__).is_relative_to(sys.prefix)


def test_train_study_and_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_images("first", seed=0)
    make_images("second", seed=1)

    run("train lenet5 --data first --epochs 8 --batch-size 8 --out run")
    assert json.loads(Path("run/run.json").read_text())["results"]["val"]["top1"] > 0.8

    run("study --data second --backbone run --folds 2 --repeats 1 --out study")
    assert Path("study/report.html").is_file() and Path("study/model.keras").is_file()

    run("export run --out served")
    assert Path("served/1/saved_model.pb").is_file()
