"""Reading and setting what a model knows about its input and classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras

from kerasrepr.errors import InputError
from kerasrepr.info import ModelInfo, ResizeRule
from kerasrepr.layers import ImageInput
from kerasrepr.layers.multihead import all_layers


def image_input(model: keras.Model) -> ImageInput:
    """Return the layer that holds a model's `ModelInfo`."""
    for layer in all_layers(model):
        if isinstance(layer, ImageInput):
            return layer
    raise InputError(
        f"The model {model.name!r} has no class names or resize rule. "
        "Add them with kerasrepr.as_classifier(model, class_names), and save the result."
    )


def model_info(model: keras.Model) -> ModelInfo:
    """Return a model's resize rule, class names and so on."""
    return image_input(model).info


def update_info(model: keras.Model, **changes: Any) -> None:
    """Change fields of a model's `ModelInfo` in place."""
    layer = image_input(model)
    layer.info = replace(layer.info, **changes)


def as_classifier(
    model: keras.Model,
    class_names: Sequence[str],
    *,
    resize: int | None = None,
    interpolation: str = "bilinear",
    mean: Sequence[float] = (0.0,),
    std: Sequence[float] = (1.0,),
    bgr: bool = False,
    logits: bool = False,
) -> keras.Model:
    """Wrap any Keras image classifier so that `predict`, `evaluate` and `export` take it.

    Args:
        model: Takes (batch, height, width, 3) of a fixed size, and returns (batch, classes).
        class_names: In the order of the outputs.
        resize: Resize the shorter side to this and crop the centre. By default the whole image is
            squashed to the model's size, as `image_dataset_from_directory` does.
        interpolation: "bilinear" or "bicubic".
        mean: Subtracted from RGB in 0-255, if the model does not normalise its own input.
        std: Then divides each channel; `(255,)` for a model that takes 0-1.
        bgr: Finally reverse the channels.
        logits: The model's output still needs a softmax.
    """
    shape, outputs = model.inputs[0].shape[1:], model.outputs[0].shape[1:]
    if len(shape) != 3 or None in shape or shape[-1] != 3:
        raise InputError(f"The model must take RGB images of a fixed size, and this one takes {shape}.")
    if outputs != (len(class_names),) or len(set(class_names)) != len(class_names):
        raise InputError(f"The model's output of shape {outputs} needs one distinct name for each class.")
    rule = ResizeRule(shape[:2], resize, interpolation)
    info = ModelInfo(rule, class_names=tuple(map(str, class_names)), logits=logits)
    images = keras.Input(shape, name="images")
    return keras.Model(images, model(ImageInput(info, mean, std, bgr, name="input")(images)))
