"""What the layers share."""

from typing import Any, TypeAlias

import keras

Tensor: TypeAlias = Any
"""A tensor of the current backend, or a symbolic one."""

Shape: TypeAlias = tuple[Any, ...]

serializable = keras.saving.register_keras_serializable(package="kerasrepr")


def on_tensorflow() -> bool:
    return bool(keras.backend.backend() == "tensorflow")
