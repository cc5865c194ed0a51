import keras
import numpy as np
import pytest
from keras import layers

from kerasrepr.layers import (
    AuxiliaryHeads,
    Classifier,
    DynamicAttentionPooling,
    FusedBatchNormalization,
    GroupedConv2D,
)
from kerasrepr.layers.multihead import all_layers
from kerasrepr.models.inference import for_inference, forward

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), dtype="uint8")


def scrambled(model):
    rng = np.random.default_rng(1)
    for weight in model.weights:
        positive = "variance" in weight.name
        weight.assign(rng.uniform(0.5, 2, weight.shape) if positive else rng.normal(0, 0.3, weight.shape))
    return model


def norms(model):
    return [layer.name for layer in all_layers(model) if isinstance(layer, layers.BatchNormalization)]


def assert_same_answers(model, copy):
    expected, found = model(IMAGES.astype("float32")), forward(copy)(IMAGES)
    keras.tree.map_structure(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-4), found, expected)


def start():
    images = keras.Input((8, 8, 3))
    return images, layers.Rescaling(1 / 255)(images)


def test_batch_norm_folds_into_every_kind_of_linear_layer_and_the_original_is_untouched():
    images, x = start()
    x = FusedBatchNormalization(name="bn1")(layers.Conv2D(4, 3, use_bias=False)(x))
    x = layers.BatchNormalization(scale=False)(GroupedConv2D(6, 1, groups=2)(x * 2))
    x = layers.BatchNormalization(center=False)(layers.DepthwiseConv2D(3, depth_multiplier=2)(x))
    top = keras.Sequential([layers.Flatten(), layers.Dense(3), layers.BatchNormalization()], name="top")
    model = scrambled(keras.Model(images, top(x)))
    before = model.get_weights()

    copy = for_inference(model, "float32")

    assert norms(copy) == []
    assert {layer.name for layer in all_layers(copy)} >= {"bn1", top.layers[1].name}
    assert_same_answers(model, copy)
    for_inference(model, "bfloat16")
    assert {layer.compute_dtype for layer in all_layers(model)} == {"float32"}
    assert all(map(np.array_equal, before, model.get_weights()))


def test_batch_norm_stays_where_folding_would_change_the_answer():
    images, x = start()
    x = layers.BatchNormalization(name="activated")(layers.Conv2D(3, 1, activation="relu")(x))
    fork = layers.Conv2D(3, 1)(x)
    x = layers.Add()([fork, layers.BatchNormalization(name="forked")(fork)])
    twice = layers.Conv2D(3, 1)
    x = twice(layers.BatchNormalization(name="shared")(twice(x)))
    x = layers.BatchNormalization(axis=1, name="rows")(layers.Conv2D(3, 1)(x))
    tapped = layers.Conv2D(3, 1)(x)
    outputs = {"before": tapped, "after": layers.BatchNormalization(name="tapped")(tapped)}
    model = scrambled(keras.Model(images, outputs))

    copy = for_inference(model, "float32")

    assert norms(copy) == norms(model)
    assert_same_answers(model, copy)


def test_other_peoples_layers_keep_their_state():
    images, x = start()
    adapted = layers.Normalization()
    adapted.adapt(IMAGES / 255)
    model = keras.Model(images, layers.Lambda(lambda t: keras.ops.tanh(t))(adapted(x)))
    assert_same_answers(model, for_inference(model, "float32"))


def test_auxiliaries_are_dropped_and_dap_is_kept():
    images, x = start()
    main = DynamicAttentionPooling(3)(x)
    side = layers.Dense(3, "softmax", name="aux")(layers.Flatten()(x))
    model = scrambled(Classifier(images, AuxiliaryHeads()([main, side])))

    copy = for_inference(model, "float32")

    assert "aux" not in [layer.name for layer in copy.layers]
    assert_same_answers(model, copy)


def test_copying_draws_no_random_weights(monkeypatch):
    images, x = start()
    model = keras.Model(images, layers.Conv2D(2, 1)(x))
    monkeypatch.setattr(keras.initializers.VarianceScaling, "__call__", lambda *a, **k: pytest.fail("drawn"))
    assert_same_answers(model, for_inference(model, "float32"))


def test_forward_reads_the_current_weights_and_returns_float32():
    images, x = start()
    model = for_inference(keras.Model(images, layers.Conv2D(2, 1)(x)), "bfloat16")
    run = forward(model)
    assert run(IMAGES).any()
    model.set_weights([np.zeros_like(weight) for weight in model.get_weights()])
    assert run(IMAGES[:2]).dtype == np.float32
    assert not run(IMAGES[:2]).any()


JAX = """
import jax, keras, numpy as np
from kerasrepr.models.inference import forward
traces = []
class Spy(keras.Layer):
    def call(self, x):
        traces.append(x.shape)
        return x + 1
images = keras.Input((2, 2, 3))
run = forward(keras.Model(images, Spy()(images)))
traces.clear()
batch = np.arange(48, dtype="uint8").reshape(4, 2, 2, 3)
assert (run(batch) == batch + 1).all() and np.array_equal(run(batch[1:]), batch[1:] + 1)
print(len(traces))
"""


def test_jax_compiles_once_despite_a_short_last_batch(python):
    assert python(JAX, KERAS_BACKEND="jax").strip() == "1"
