"""Where only brightness tells 16-bit images apart, every route to and from a model must keep it."""

import json
import shutil

import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf

import kerasrepr
from kerasrepr import InputError, evaluate, load_images, load_model, train
from kerasrepr.evaluation import features
from kerasrepr.export import export_model
from kerasrepr.inference import Predictor
from kerasrepr.models import LeNet5, model_info, update_info

QUICK = {"epochs": 6, "batch_size": 16, "precision": "float32"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The bright test images go beyond any training image."""
    folder, rng = tmp_path_factory.mktemp("deep"), np.random.default_rng(0)
    tops = {"train/dim": 1000, "train/bright": 4000, "test/dim": 1000, "test/bright": 5000}
    for place, top in tops.items():
        (folder / place).mkdir(parents=True)
        for index in range(24 if "train" in place else 6):
            samples = rng.integers(0, top, (32, 32), "uint16")
            samples[0, :2] = 0, top
            cv2.imwrite(str(folder / place / f"{index}.png"), samples)
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return train("lenet5", data, tmp_path_factory.mktemp("run"), **QUICK)


def test_the_range_comes_from_the_training_images_and_stays_with_the_model(run):
    assert model_info(load_model(run.folder)).pixel_range == (0, 4000)
    assert run.results["test"]["top1"] == 1


def test_every_reader_uses_the_models_range(run, data, tmp_path):
    images, model = load_images(data).split("test"), load_model(run.folder)
    files = list(images.paths)
    grey = np.stack([cv2.imread(file, cv2.IMREAD_UNCHANGED) for file in files])
    pixels = np.rint(np.minimum(grey, 4000) / 4000 * 255)[..., None].repeat(3, axis=-1)
    expected = np.asarray(model(pixels))
    predictor = Predictor(model, precision="float32")
    served = tf.saved_model.load(str(export_model(model, tmp_path).folder)).signatures["serving_default"]
    answers = served(image_bytes=tf.constant(list(map(images.read, files))))["probabilities"]
    last = features(model, images, model.layers[-1].name, precision="float32").values
    for found in (predictor(files), predictor(images), answers, last):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(kerasrepr.explain(model, files[-1:])[0].picture, pixels[-1], atol=1)


def test_models_that_are_scored_together_each_keep_their_own(run, data):
    without = load_model(run.folder)
    update_info(without, pixel_range=None)
    together = [result.right.mean() for result in evaluate([without, run.folder], data)]
    assert together[0] == evaluate(without, data).right.mean() < together[1] == 1


def test_a_run_that_began_without_a_range_ends_without_one(run, data, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("*.keras"))
    record = {name: value for name, value in run.record.items() if name not in ("results", "pixel_range")}
    (folder / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="pixel_range"):
        train("lenet5", data, folder, resume=True, pixel_range="0,4000")
    train("lenet5", data, folder, resume=True)
    assert model_info(load_model(folder)).pixel_range is None


def test_a_study_keeps_brightness(data, tmp_path):
    keras.utils.set_random_seed(0)
    backbone = LeNet5(input_shape=(32, 32, 3), classes=2)
    update_info(backbone, class_names=("cat", "dog"))
    options = {"backbone": backbone, "methods": "auto", "folds": 3, "repeats": 1, "turns": False}
    each, shared = (
        kerasrepr.study(data / "train", tmp_path / name, test=data / "test", pixel_range=asked, **options)
        for name, asked in (("each", "each"), ("shared", None))
    )
    assert each.results["methods"]["auto"]["balanced_accuracy"] < 0.75
    for scores in (shared.results["methods"]["auto"], shared.results["test"]):
        assert scores["balanced_accuracy"] == 1
    assert evaluate(shared.folder, data / "test").right.all()
    assert model_info(backbone).pixel_range is None
