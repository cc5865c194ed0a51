import json
import shutil

import keras
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from kerasrepr import InputError, as_classifier, evaluate, features, load_images, models, predict
from kerasrepr.evaluation import probabilities, with_support
from kerasrepr.evaluation.prototypes import last_features
from kerasrepr.models.graph import maker


@pytest.fixture(scope="module")
def examples(make_images, tmp_path_factory):
    return make_images(tmp_path_factory.mktemp("examples"), per_class=3, seed=1)


@pytest.fixture(scope="module")
def model(by_colour):
    """It knows other classes, and has a threshold and logits, none of which may carry over."""
    return by_colour(("warm", "cold"), (0, 2), threshold=0.9, logits=True)


def test_new_classes_go_to_the_nearest_mean_of_unit_features(model, examples, colours, tmp_path):
    def unit(source):
        values = features(model, source, "mean", precision="float32").values
        return values / np.linalg.norm(values, axis=1, keepdims=True)

    prototypes = unit(examples).reshape(3, 3, -1).mean(axis=1)
    apart = euclidean_distances(prototypes, squared=True).sum() / 6
    expected = softmax(-8 / apart * euclidean_distances(unit(colours), prototypes, squared=True), axis=1)
    with_support(model, examples).save(file := tmp_path / "new.keras")
    found = probabilities(models.load_model(file), load_images(colours), precision="float32")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert predict(model, colours / "green" / "0-0.png", support=examples)[0].label == "green"
    assert models.model_info(model).class_names == ("warm", "cold")


@pytest.mark.parametrize(
    ("name", "options", "layer"),
    [
        ("lenet5", {"original": True}, "f6"),
        ("lenet5", {"head": "dap"}, "s4"),
        ("alexnet", {}, "fc7"),
        ("nin", {}, "mlpconv3"),
        ("googlenet", {}, "pool5"),
    ],
)
def test_the_features_are_what_the_classifier_is_given(name, options, layer):
    network = models.get_architecture(name)(input_shape=(32, 32, 3), classes=3, init="zeros", **options)
    found, expected = last_features(network), network.get_layer(layer).output
    assert len(found.shape) == 2
    assert found is expected or maker(found).input is expected


def test_someones_own_model_is_opened_or_refused(examples):
    class Opaque(keras.Model):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def call(self, x):
            return self.inner(x)

    layers = [keras.layers.Flatten(), keras.layers.Dense(7), keras.layers.Dense(2, "softmax")]
    own = keras.Sequential([keras.Input((4, 4, 3)), *layers])
    assert with_support(as_classifier(own, "ab"), examples).get_layer("embedding").output.shape == (None, 7)
    with pytest.raises(InputError, match="cannot be told from its classifier"):
        with_support(as_classifier(Opaque(own), "ab", image_size=4), examples)


def test_the_support_its_copies_and_its_groups_are_not_scored(model, examples, colours, tmp_path):
    shutil.copytree(colours, data := tmp_path / "data")
    shutil.copy(examples / "red" / "1-0.png", data / "red" / "moved.png")
    Image.open(examples / "blue" / "1-0.png").save(data / "blue" / "recoded.jpg", quality=98)
    shutil.copy(colours / "red" / "0-0.png", data / "red" / "twice.png")
    result = evaluate(model, data, support=examples, crops="ten")
    assert (len(result.images), result.support.left_out, result.embedding.images) == (73, 2, 72)
    assert result.scores.top1 == result.embedding.recall_at[0].recall == 1

    rows = [f"{path},{path.parent.name},{path.stem}" for path in sorted(colours.glob("*/*"))]
    (tmp_path / "all.csv").write_text("\n".join(["path,label,group", *rows]))
    images = load_images(tmp_path / "all.csv")
    result = evaluate(model, images, support=images.take([0, 25, 50]))
    assert result.support.left_out == 9 and not {*images.groups[[0, 25, 50]]} & {*result.images.groups}
    with pytest.raises(InputError, match="none is left to score"):
        evaluate(model, examples, support=examples)


def test_a_support_that_cannot_work_is_refused(model, examples, colours, tmp_path):
    shutil.copytree(examples, few := tmp_path / "few")
    (few / "red" / "broken.png").write_bytes(b"no picture")
    for options, message in (
        ({"support": few}, r"(?s)of the support cannot be read.*broken\.png"),
        ({"support": load_images(examples).take([0, 1])}, "two or more classes"),
        ({"support": load_images(examples).take([0, 3])}, "The support does not know 1 class.*'red'"),
        ({"shots": 25}, "Lower --shots"),
        ({"shots": 0}, "--shots must be at least 1"),
        ({}, "--support"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(model, colours, **options)


def test_the_commands_take_a_support(cli, model, examples, colours, tmp_path):
    import tensorflow as tf

    model.save(file := tmp_path / "model.keras")
    table = cli("evaluate", file, file, "--data", colours, "--support", examples, "--ensemble").stdout
    assert "Recall@1" in table and "3-way 5-shot" in table
    drawn = json.loads(cli("evaluate", file, "--data", colours, "--shots", 2, "--ways", 2, "--json").stdout)
    assert (drawn["images"], drawn["support"]["images"], drawn["top1"]) == (66, 6, 1)
    assert [(one["ways"], one["shots"]) for one in drawn["embedding"]["few_shot"]] == [(2, 2)]

    photo = colours / "green" / "0-0.png"
    best = json.loads(cli("predict", file, photo, "--support", examples, "--json").stdout)[0]["predictions"][
        0
    ]
    assert cli("export", file, "--support", examples, "--out", tmp_path / "served").exit_code == 0
    serve = tf.saved_model.load(str(tmp_path / "served" / "1")).signatures["serving_default"]
    served = serve(image_bytes=tf.constant([photo.read_bytes()]))
    assert served["label"][0] == b"green" == best["label"].encode()
    assert float(served["scores"][0, 0]) == pytest.approx(best["probability"], abs=1e-3)
