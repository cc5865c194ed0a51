"""Someone's own model as a backbone."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from kerasrepr.errors import InputError
from kerasrepr.models import (
    LeNet5,
    ResNet20,
    as_backbone,
    as_classifier,
    classifier_layer,
    depths,
    head_layers,
    is_trained,
    load_model,
    model_info,
    stages,
    with_new_head,
)
from kerasrepr.models.describe import image_input
from kerasrepr.models.saved import origin
from kerasrepr.probing.features import Extractor

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3)).astype("float32")


def as_if_trained(model):
    rng = np.random.default_rng(0)
    for variable in model.weights:
        if variable.name in ("bias", "beta", "moving_mean"):
            variable.assign(rng.normal(0, 0.1, variable.shape))
    return model


def convolutions(channels=3):
    return [
        keras.Input((32, 32, channels)),
        layers.Rescaling(1 / 255),
        layers.Conv2D(4, 3, activation="relu", name="one"),
        layers.Conv2D(4, 3, name="two"),
        layers.BatchNormalization(name="norm"),
        layers.ReLU(name="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(6, 3, activation="relu", name="three"),
        layers.MaxPooling2D(),
    ]


def sequential(channels=3, outputs=5, activation="softmax"):
    top = [layers.Dense(8, "relu", name="hidden"), layers.Dense(outputs, activation, name="scores")]
    return as_if_trained(keras.Sequential([*convolutions(channels), layers.Flatten(), *top]))


def nested():
    """The form of Keras's guide to transfer learning, with one name used twice."""
    base, images = keras.Sequential(convolutions()), keras.Input((32, 32, 3))
    base.trainable = False
    x = layers.GlobalAveragePooling2D(name="one")(base(layers.RandomFlip()(images), training=False))
    return as_if_trained(keras.Model(images, layers.Dense(1, name="scores")(x)))


def same(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-5)


def test_a_file_gets_stages_and_keeps_its_answers_through_saving(tmp_path):
    model = sequential()
    model.save(tmp_path / "own.keras")
    as_backbone(tmp_path / "own.keras").save(tmp_path / "backbone.keras")
    backbone = load_model(tmp_path / "backbone.keras")
    assert as_backbone(backbone) is backbone
    assert origin(with_new_head(as_backbone(backbone, std=2), classes=2)[0]) == tmp_path / "backbone.keras"
    assert stages(backbone) == ("relu", "three")
    assert Extractor(backbone).widths == (8, 12)
    assert (classifier_layer(backbone).name, head_layers(backbone)) == ("scores", ("hidden", "scores"))
    assert depths(backbone) == {
        "one": 0,
        "two": 1 / 3,
        "norm": 1 / 3,
        "three": 2 / 3,
        "hidden": 1,
        "scores": 1,
    }
    assert model_info(backbone).class_names == ("0", "1", "2", "3", "4")
    same(backbone(IMAGES), model(IMAGES))


def test_a_nested_frozen_base_with_one_logit():
    model = nested()
    backbone = as_backbone(model, class_names=["no", "yes"])
    assert stages(backbone) == ("relu", "three") and model_info(backbone).logits
    same(ops.softmax(backbone(IMAGES))[:, 1:], ops.sigmoid(model(IMAGES, training=False)))
    assert backbone.get_layer("three").trainable and not model.layers[2].trainable


def test_stages_and_preprocessing_can_be_stated():
    model = sequential(channels=1)
    backbone = as_backbone(model, stages="hidden, one", mean=10, std=(2, 2, 2))
    assert stages(backbone) == ("one", "hidden")
    same(backbone(IMAGES), model((IMAGES @ [[0.2989], [0.587], [0.114]] - 10) / 2))

    ours = LeNet5(classes=2)
    restated = as_backbone(ours, stages=["c3"], std=255)
    assert (stages(restated), stages(ours)) == (("c3",), ("s4", "c5", "f6"))
    assert stages(with_new_head(restated, classes=3)[0]) == ("c3",)
    first = image_input(ours)
    same(restated(IMAGES), ours(IMAGES / 255 * first.std + first.mean))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stages": ["tree"]}, "Unknown layer.*three"),
        ({"image_size": 48}, "'hidden' do not fit images of 48x48"),
        ({"image_size": 4}, "cannot take images of 4x4"),
        ({"std": 0}, "above 0"),
        ({"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}, "Multiply both by 255"),
        ({"class_names": ["a", "b"]}, "for 2 class names"),
    ],
)
def test_what_cannot_work_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        as_backbone(sequential(), **arguments)


def test_a_network_of_keras_applications_gets_its_preprocessing_once():
    base = keras.applications.MobileNet((32, 32, 3), alpha=0.25, include_top=False, weights=None)
    base = keras.Model(base.input, base.get_layer("conv_pw_4_relu").output)
    prepare, images = keras.applications.mobilenet.preprocess_input, keras.Input((32, 32, 3))
    expected = as_if_trained(base)(prepare(IMAGES.copy()))
    for model in (base, keras.Model(images, base(prepare(images)))):
        backbone = as_backbone(model)
        same(backbone(IMAGES), expected)
        assert stages(backbone) == ("conv_pw_1_relu", "conv_pw_3_relu", "conv_pw_4_relu")
        assert classifier_layer(backbone) is None


def test_subclasses_lambdas_and_bare_operations_become_a_file_without_code(tmp_path):
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.scale = layers.Lambda(lambda x: x / 255)
            self.first, self.second = layers.Conv2D(4, 3, 2), layers.Conv2D(4, 1)

        def call(self, images):
            x = self.first(self.scale(images))
            return x + self.second(x)

    model = Own()
    expected = model(IMAGES)
    as_backbone(model, image_size=32).save(tmp_path / "own.keras")
    backbone = load_model(tmp_path / "own.keras")
    assert stages(backbone) == ("stage1_output",)
    same(backbone(IMAGES), expected)


def test_a_builders_model_inside_another_keeps_its_stages_and_its_scaling():
    base = ResNet20(include_top=False)
    model = keras.Sequential([layers.RandomFlip(), base, layers.GlobalAveragePooling2D(), layers.Dense(2)])
    expected = model(IMAGES, training=False)
    twice = as_classifier(keras.Sequential(model.layers[1:]), ["a", "b"], image_size=32, logits=True)
    for wrapped in (model, twice):
        backbone = as_backbone(wrapped)
        assert stages(backbone) == stages(base) and model_info(backbone).architecture == ""
        same(backbone(IMAGES), expected)


@pytest.mark.parametrize(
    ("arguments", "new"),
    [
        ({}, ("predictions",)),
        ({"image_size": 40}, ("hidden", "predictions")),
        ({"head": "gap+gmp", "fresh": ["three"]}, ("three", "predictions")),
        ({"head": "dap"}, ("dap",)),
    ],
)
def test_a_new_head_trains_and_leaves_the_model_alone(arguments, new):
    model = sequential()
    before = model.get_weights()
    tuned, found = with_new_head(model, classes=3, **arguments)
    assert found == new and stages(tuned) == ("relu", "three")
    same(tuned.get_layer("two").kernel, model.get_layer("two").kernel)
    tuned.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=True)
    tuned.train_on_batch(ops.image.resize(IMAGES, model_info(tuned).rule.crop), np.arange(3))
    assert not np.array_equal(tuned.get_layer("two").kernel, model.get_layer("two").kernel)
    for old, now in zip(before, model.get_weights(), strict=True):
        np.testing.assert_array_equal(old, now)


def test_an_untrained_network_without_scaling_gets_some_to_train_with():
    model = keras.Sequential([layers.Conv2D(4, 3, activation="relu"), layers.GlobalMaxPooling2D()])
    tuned, _ = with_new_head(model, classes=2, image_size=32)
    assert not model.built and not is_trained(tuned) and is_trained(sequential())
    assert abs(np.mean(image_input(tuned)(IMAGES))) < 0.5


def test_dap_trains_when_wrapped_as_the_error_advises():
    from kerasrepr.layers import Classifier

    inner, labels = LeNet5(classes=3, head="dap"), np.arange(3)
    wrapped = keras.Sequential([keras.Input((32, 32, 3)), layers.RandomFlip(), inner])
    wrapped.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=True)
    with pytest.raises(InputError, match=r"Classifier\(model.inputs, model.outputs\)"):
        wrapped.train_on_batch(IMAGES, labels)
    for model in (Classifier(wrapped.inputs, wrapped.outputs), as_classifier(inner, "abc")):
        before = inner.get_layer("dap").kernel.numpy()
        model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"], run_eagerly=True)
        model.train_on_batch(IMAGES, labels)
        assert model(IMAGES).shape == (3, 3) and (inner.get_layer("dap").kernel.numpy() != before).any()


def test_a_convolution_with_a_group_for_each_channel_becomes_a_depthwise_one():
    model = as_if_trained(
        keras.Sequential([keras.Input((32, 32, 3)), layers.Conv2D(3, 5, groups=3, name="each")])
    )
    backbone = as_backbone(model, std=1)
    assert isinstance(backbone.get_layer("each"), layers.DepthwiseConv2D)
    np.testing.assert_allclose(backbone(IMAGES), model(IMAGES), atol=1e-3)
