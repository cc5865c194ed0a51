"""The arguments that the builders share."""

import keras
import numpy as np
import pytest

from kerasrepr.errors import InputError
from kerasrepr.models import NIN, AlexNet, LeNet5, ResNet18, load_model, model_info

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3))


def test_logits_and_pooling():
    logits, probabilities = LeNet5(classifier_activation=None), LeNet5()
    probabilities.set_weights(logits.get_weights())
    np.testing.assert_allclose(keras.ops.softmax(logits(IMAGES)), probabilities(IMAGES), atol=1e-6)
    assert model_info(logits).logits and not model_info(probabilities).logits
    body, pooled = LeNet5(include_top=False), LeNet5(include_top=False, pooling="max")
    pooled.set_weights(body.get_weights())
    np.testing.assert_array_equal(np.max(body(IMAGES), axis=(1, 2)), pooled(IMAGES))


def test_two_models_in_one_graph(tmp_path):
    images = keras.Input((32, 32, 3))
    doubled = keras.layers.Rescaling(2, name="double")(images)
    first, second = LeNet5(input_tensor=doubled), LeNet5(input_tensor=doubled, name="second")
    called = [LeNet5(), LeNet5()]
    assert first.get_layer("c1") is not second.get_layer("second_c1")
    joined = keras.Model(images, [first.output, second.output, *(model(images) for model in called)])
    joined.save(tmp_path / "joined.keras")
    expected = [model(IMAGES) for model in (first, second, *called)]
    np.testing.assert_allclose(load_model(tmp_path / "joined.keras")(IMAGES), expected, atol=1e-6)


def test_a_builder_sets_no_policy_and_follows_the_users():
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = NIN(input_shape=(32, 32, 3), classes=3)
        assert keras.config.dtype_policy().name == "mixed_bfloat16"
    finally:
        keras.config.set_dtype_policy("float32")
    assert (model.get_layer("mlpconv1").compute_dtype, model.output.dtype) == ("bfloat16", "float32")


def test_the_papers_initialisation():
    model = AlexNet(include_top=False, init="paper")
    assert model.get_layer("conv3").kernel.numpy().std() == pytest.approx(0.01, rel=0.02)
    assert [model.get_layer(f"conv{index}").bias.numpy().mean() for index in range(1, 6)] == [0, 1, 0, 1, 1]
    assert model.get_layer("input").std == 1
    nin = NIN(include_top=False, input_shape=(32, 32, 3), init="paper")
    assert not np.array_equal(nin.get_layer("mlpconv2_2").kernel, nin.get_layer("mlpconv2").kernel)


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (LeNet5, {"head": "mean"}, "Unknown head 'mean'"),
        (LeNet5, {"pooling": "mean"}, "Unknown pooling"),
        (LeNet5, {"init": "glorot"}, "Unknown init"),
        (LeNet5, {"dropout": 0.1}, "Unknown option of lenet5 'dropout'"),
        (LeNet5, {"classes": 0}, "at least one class"),
        (LeNet5, {"input_shape": (32, 32)}, "height, width, channels"),
        (LeNet5, {"input_shape": (None, None, 3)}, "fixed input size"),
        (LeNet5, {"input_tensor": IMAGES}, "Keras tensor"),
        (ResNet18, {"shortcut": "D"}, "Unknown shortcut"),
    ],
)
def test_bad_arguments(build, arguments, message):
    with pytest.raises(InputError, match=message):
        build(**arguments)
