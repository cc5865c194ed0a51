import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasrepr.layers import FusedBatchNormalization, LocalResponseNormalization


def lrn_by_loop(x, size, k, alpha, beta):
    result = np.empty(x.shape)
    for channel in range(x.shape[-1]):
        window = x[..., max(0, channel - size // 2) : channel + size // 2 + 1].astype(float)
        result[..., channel] = x[..., channel] / (k + alpha * (window**2).sum(axis=-1)) ** beta
    return result


@pytest.fixture
def activations():
    return np.random.default_rng(0).uniform(0, 400, (2, 5, 4, 12)).astype("float32")


@pytest.mark.parametrize("constants", [(5, 2.0, 1e-4, 0.75), (5, 1.0, 2e-5, 0.75), (3, 1.5, 1e-3, 0.6)])
def test_lrn_matches_a_loop(activations, constants):
    found = LocalResponseNormalization(*constants)(activations)
    np.testing.assert_allclose(found, lrn_by_loop(activations, *constants), rtol=1e-5)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_lrn_holds_in_half_precision(activations, policy):
    found = keras.ops.cast(LocalResponseNormalization(dtype=policy)(activations), "float32")
    np.testing.assert_allclose(found, lrn_by_loop(activations, 5, 2, 1e-4, 0.75), rtol=0.03)


def test_lrn_gradient_matches_tensorflows_kernel(activations):
    x, upstream = tf.constant(activations), np.cos(activations)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours = LocalResponseNormalization()(x, training=True) * upstream
        native = tf.nn.local_response_normalization(x, 2, 2.0, 1e-4, 0.75) * upstream
    np.testing.assert_allclose(tape.gradient(ours, x), tape.gradient(native, x), atol=1e-5)


def test_fused_batch_norm_equals_the_stock_layer(activations):
    fused, stock = FusedBatchNormalization(), keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    for training in (True, True, False):
        np.testing.assert_allclose(
            fused(activations, training=training), stock(activations, training=training), atol=1e-3
        )
    for ours, theirs in zip(fused.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
