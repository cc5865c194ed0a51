import keras
import numpy as np
import pytest

from kerasrepr.info import ModelInfo, ResizeRule
from kerasrepr.layers import ImageInput


@pytest.fixture(scope="session")
def by_colour():
    """Build a model that names the strongest of the channels given: 0 is red, 1 green and 2 blue."""

    def build(names=("red", "green", "blue"), channels=(0, 1, 2), **info):
        images = keras.Input((8, 8, 3))
        x = ImageInput(ModelInfo(ResizeRule((8, 8)), class_names=tuple(names), **info), std=(64,))(images)
        dense = keras.layers.Dense(len(names), None if info.get("logits") else "softmax")
        model = keras.Model(images, dense(keras.layers.GlobalAveragePooling2D(name="mean")(x)))
        dense.kernel.assign(np.eye(3)[:, list(channels)])
        return model

    return build
