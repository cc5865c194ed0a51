"""Opening a MODEL, and checking that it takes images. Keras is imported only for a model that needs it."""

import importlib
import os
from typing import TYPE_CHECKING, TypeAlias, Union

from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.inference.exports import Exported, open_export
from kerasrepr.records.exports import find_export

if TYPE_CHECKING:
    import keras

Model: TypeAlias = Union[StrPath, "keras.Model"]
"""A run or study folder, a `.keras` file, `architecture.tag`, an ONNX or LiteRT export, or a model."""


def open_model(model: "Model | Exported") -> "keras.Model | Exported":
    if isinstance(model, Exported):
        return model
    if file := find_export(model):
        return open_export(file)
    return open_keras(model, "This")


def open_keras(model: "Model | Exported", purpose: str) -> "keras.Model":
    """Open a model for a `purpose` that needs its layers."""
    if isinstance(model, Exported) or find_export(model):
        raise InputError(f"{purpose} needs a model's layers, and an export has none. Give its run or study.")
    importlib.import_module("kerasrepr.tuning")
    import keras

    from kerasrepr.models import load_model

    if not isinstance(model, str | os.PathLike | keras.Model):
        raise InputError(
            f"A model cannot be of type {type(model).__name__}. Give a Keras model, or a run's or study's "
            "folder, a .keras file, architecture.tag or an export."
        )
    return load_model(os.fspath(model) if isinstance(model, os.PathLike) else model)


def name_of(model: Model) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else model.name
