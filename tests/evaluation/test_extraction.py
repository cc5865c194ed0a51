import functools
import shutil

import keras
import numpy as np
import pytest
from keras import layers

from kerasrepr.data import load_images
from kerasrepr.errors import InputError
from kerasrepr.evaluation import features
from kerasrepr.inference import runner
from kerasrepr.layers import MeanOverOrientations, MomentPooling, Orientations
from kerasrepr.models import as_classifier, update_info


@pytest.fixture(scope="module")
def model():
    body = [layers.Conv2D(2, 1, name="conv"), layers.BatchNormalization(gamma_initializer="zeros")]
    inner = keras.Sequential([keras.Input((32, 32, 3)), *body, layers.Flatten(), layers.Dense(2, "softmax")])
    return as_classifier(inner, ["not", "these"])


def test_a_nested_convolution_is_read_before_its_batch_norm(model, colours, tmp_path):
    found = features(model, colours, "conv", out=tmp_path / "new" / "f.npz", precision="float32")
    stored = np.load(tmp_path / "new" / "f.npz")
    kernel = model.layers[-1].get_layer("conv").kernel.numpy()[0, 0]
    np.testing.assert_allclose(
        stored["features"], [found.images.image(at) @ kernel for at in range(72)], atol=1e-3
    )
    assert [path.split("/")[-2] for path in stored["paths"]] == list(stored["class_names"][stored["labels"]])
    pooled = features(model, colours, "conv", pooling="max", precision="float32")
    np.testing.assert_allclose(pooled.values, found.values.max(axis=(1, 2)), atol=1e-3)


def test_an_unknown_layer_is_answered_with_the_real_ones(model, colours):
    with pytest.raises(InputError, match="Choose from: input, conv"):
        features(model, colours, "images")


def test_a_model_that_was_scored_in_float32_is_read_in_it(by_colour, colours, monkeypatch):
    monkeypatch.setattr(runner, "choose_precision", lambda name: name.replace("auto", "bfloat16"))
    model = by_colour()
    exact = features(model, colours, "mean", precision="float32").values
    assert not np.array_equal(features(model, colours, "mean").values, exact)
    update_info(model, precision="float32")
    np.testing.assert_array_equal(features(model, colours, "mean").values, exact)


@pytest.mark.parametrize("nested", [False, True])
def test_a_layer_after_the_turns_gives_each_image_its_own_upright_row(colours, nested):
    body = [Orientations(), layers.AveragePooling2D(16, name="quarters"), MomentPooling()]
    body += [MeanOverOrientations(name="mean"), layers.Dense(2, "softmax")]
    model = as_classifier(keras.Sequential([keras.Input((32, 32, 3)), *body]), "ab")
    if not nested:
        model = keras.Model(model.input, functools.reduce(lambda x, f: f(x), body, model.layers[1].output))
    images = load_images(colours).take(np.arange(300) % 71)
    quarters = np.stack([images.image(at).reshape(2, 16, 2, 16, 3).mean(axis=(1, 3)) for at in range(300)])
    np.testing.assert_allclose(features(model, images, "quarters").values, quarters, atol=1e-3)
    np.testing.assert_allclose(
        features(model, images, "mean").values[:, :3], quarters.mean((1, 2)), atol=1e-3
    )


def test_images_need_no_labels(by_colour, colours, tmp_path, cli):
    by_colour().save(model := tmp_path / "model.keras")
    loose = shutil.copytree(colours / "red", tmp_path / "loose")
    shutil.copytree(colours / "blue", loose / "older")
    (table := tmp_path / "list.csv").write_text("file\nloose/0-1.png\nloose/older/0-1.png\n")
    for source, rows in ((loose, 48), (table, 2), (loose / "0-0.png", 1)):
        result = cli("features", model, "--data", source, "--layer", "mean", "--out", tmp_path / "f.npz")
        stored = np.load(tmp_path / "f.npz")
        assert (result.exit_code, sorted(stored), len(stored["paths"])) == (0, ["features", "paths"], rows)
        assert stored["features"].argmax(axis=1).tolist() == [
            2 * ("older" in path) for path in stored["paths"]
        ]
