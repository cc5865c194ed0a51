import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kerasrepr.layers import GroupedConv2D, WideConv2D


def test_each_group_of_filters_sees_only_its_own_channels():
    x = np.random.default_rng(0).normal(size=(2, 6, 7, 4)).astype("float32")
    layer = GroupedConv2D(6, 3, groups=2, bias_initializer="random_normal")
    found = layer(x)
    kernel, bias = layer.get_weights()
    patches = sliding_window_view(x, (3, 3), axis=(1, 2))
    for output in range(6):
        own = patches[:, :, :, :2] if output < 3 else patches[:, :, :, 2:]
        expected = np.einsum("bhwcij,ijc->bhw", own, kernel[..., output]) + bias[output]
        np.testing.assert_allclose(found[..., output], expected, atol=1e-5)


@pytest.mark.parametrize("size", [(27, 28), (29, 30)])
def test_a_wide_kernel_trains_on_what_the_stock_convolution_gives(size):
    x = np.random.default_rng(0).normal(size=(2, *size, 3)).astype("float32")
    layer = WideConv2D(5, 11, strides=4, activation="relu", bias_initializer="random_normal")
    np.testing.assert_allclose(layer(x, training=True), layer(x), atol=1e-5)
