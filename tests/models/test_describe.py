"""Other people's models, through `as_classifier`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from PIL import Image
from scipy.special import expit

from kerasrepr import explain
from kerasrepr.data import load_images
from kerasrepr.errors import InputError
from kerasrepr.evaluation import evaluate, features, probabilities
from kerasrepr.export import export_model
from kerasrepr.models import LeNet5, as_classifier, load_model, model_info, update_info


@pytest.fixture(scope="module")
def images(colours):
    return load_images(colours).take([0, 30, 60])


@pytest.fixture(scope="module")
def pixels(images):
    return np.stack([images.image(at) for at in range(3)]).astype("float32")


def pooled(*first, shape=(32, 32, 3), units=3, activation="softmax"):
    top = layers.GlobalAveragePooling2D(), layers.Dense(units, activation)
    return keras.Sequential([keras.Input(shape), *first, *top])


@pytest.mark.parametrize("logits", [False, True])
def test_one_sigmoid_output_is_the_second_class(images, pixels, tmp_path, logits):
    own = pooled(units=1, activation=None if logits else "sigmoid")
    as_classifier(own, ["cat", "dog"], std=(255,), logits=logits).save(tmp_path / "model.keras")
    dog = expit(own(pixels / 255).numpy()) if logits else own(pixels / 255)
    found = probabilities(load_model(tmp_path), images, precision="float32")
    np.testing.assert_allclose(found, np.hstack([1 - dog, dog]), atol=1e-5)


def test_a_grey_model_gets_pillows_grey(images, tmp_path):
    own = pooled(shape=(32, 32, 1))
    as_classifier(own, range(3), std=(64,), mirror=False).save(tmp_path / "model.keras")
    model = load_model(tmp_path)
    grey = np.array([Image.fromarray(images.image(at)).convert("L") for at in range(3)])[..., None]
    np.testing.assert_allclose(probabilities(model, images, precision="float32"), own(grey / 64), atol=1e-3)
    assert not model_info(model).mirror


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(3, "softmax")

    def call(self, x):
        return self.dense(keras.ops.mean(x, axis=(1, 2)))


@pytest.mark.parametrize("build", [Subclassed, lambda: pooled(shape=(None, None, 3))])
def test_a_model_of_no_fixed_size_is_told_one(images, pixels, build):
    own = build()
    with pytest.raises(InputError, match="image_size"):
        as_classifier(own, "abc")
    model = as_classifier(own, "abc", image_size=32, std=(255,))
    np.testing.assert_allclose(
        probabilities(model, images, precision="float32"), own(pixels / 255), atol=1e-5
    )


class Scale(keras.Layer):
    def __init__(self, factor=0.01, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x):
        return x * tf.constant(self.factor, tf.float32)


def test_code_that_assumes_float32_keeps_it(images, pixels):
    own = pooled(Scale(), layers.Lambda(lambda x: x - tf.constant(1.0)), layers.Conv2D(2, 1))
    found = probabilities(as_classifier(own, "abc"), images, precision="bfloat16")
    np.testing.assert_allclose(found, own(pixels), atol=0.02)


def test_layers_without_a_config_are_explained_and_exported_untouched(images, pixels, tmp_path):
    own = keras.Sequential([keras.Input((32, 32, 3)), Scale(np.full(3, 0.01), name="mine"), Subclassed()])
    model, expected = as_classifier(own, "abc"), own(pixels).numpy()
    (found,) = explain(model, images.paths[0])
    assert found.probability == pytest.approx(expected[0].max(), abs=1e-5)
    served = tf.saved_model.load(export_model(model, tmp_path).folder)
    answer = served.signatures["pixels"](tf.constant(pixels.astype("uint8")))
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-5)
    assert own.layers[0].name == "mine"


def test_a_model_that_takes_other_images_than_its_rule_cuts_is_refused(images):
    resized = LeNet5(input_tensor=layers.Resizing(32, 32)(keras.Input((40, 40, 3))), classes=3)
    update_info(resized, class_names=images.class_names)
    with pytest.raises(InputError, match="as_classifier"):
        evaluate(resized, images)
    assert evaluate(as_classifier(resized, images.class_names), images).scores.images == 3
    with pytest.raises(InputError, match="as_classifier"):
        features(LeNet5(input_shape=(32, 32, 1)), images, "f6")


def test_class_names_become_distinct_text_and_must_fit():
    model = as_classifier(pooled(), "abc")
    update_info(model, class_names=np.arange(3))
    assert model_info(model).class_names == ("0", "1", "2")
    with pytest.raises(InputError, match="distinct"):
        update_info(model, class_names="aab")
    with pytest.raises(InputError, match="for 2 class names"):
        as_classifier(pooled(), "ab")
