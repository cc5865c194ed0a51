"""Reading and setting what a model knows about its input and classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
from keras import ops

from kerasrepr.errors import InputError
from kerasrepr.info import ModelInfo, ResizeRule
from kerasrepr.layers import ImageInput
from kerasrepr.layers.base import Tensor
from kerasrepr.layers.multihead import all_layers
from kerasrepr.models.graph import assemble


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
    if "class_names" in changes:
        changes["class_names"] = _names(changes["class_names"])
    layer = image_input(model)
    layer.info = replace(layer.info, **changes)


def as_classifier(
    model: keras.Model,
    class_names: Sequence[str],
    *,
    image_size: int | tuple[int, int] | None = None,
    resize: int | None = None,
    interpolation: str = "bilinear",
    mean: Sequence[float] = (0.0,),
    std: Sequence[float] = (1.0,),
    bgr: bool = False,
    logits: bool = False,
    mirror: bool = True,
) -> keras.Model:
    """Wrap any Keras image classifier so that `predict`, `evaluate` and `export` take it.

    Args:
        model: Takes RGB or grey images, channels last, and returns (batch, classes). With two classes it
            may return the second's alone, as a sigmoid does.
        class_names: In the order of the outputs.
        image_size: A side, or a height and width, for a model whose input does not fix them.
        resize: Resize the shorter side to this and crop the centre. By default the whole image is
            squashed to the model's size, as `image_dataset_from_directory` does.
        interpolation: "bilinear" or "bicubic".
        mean: Subtracted from RGB in 0-255, if the model does not normalise its own input.
        std: Then divides each channel; `(255,)` for a model that takes 0-1.
        bgr: Finally reverse the channels.
        logits: The model's output still needs a softmax or sigmoid.
        mirror: A mirrored image keeps its class. Pass False for digits and text.
    """
    names, (height, width, channels) = _names(class_names), _input_shape(model, image_size)
    rule = ResizeRule((height, width), resize, interpolation)
    info = ModelInfo(rule, class_names=names, logits=logits, mirror=mirror, precision="float32")
    images = keras.Input((height, width, 3), name="images")
    x = ImageInput(info, mean, std, bgr, name="input")(images)
    output, *others = keras.tree.flatten(model(x if channels == 3 else ops.image.rgb_to_grayscale(x)))
    if others:
        raise InputError(f"The model has {len(others) + 1} outputs. Make a keras.Model with only one.")
    if output.shape[1:] == (1,) and len(names) == 2:
        output = both_classes(output, logits)
    if output.shape[1:] != (len(names),):
        raise InputError(
            f"The model's output has the shape {output.shape[1:]}, for {len(names)} class names."
        )
    return assemble(images, output)


def both_classes(second: Tensor, logits: bool) -> Tensor:
    """Turn the one output of a sigmoid classifier into one for each class."""
    first = keras.layers.Rescaling(*((0, 0) if logits else (-1, 1)), name="first_class")(second)
    return keras.layers.Concatenate(name="both_classes")([first, second])


def _names(class_names: Sequence[str]) -> tuple[str, ...]:
    names = tuple(map(str, class_names))
    if len(set(names)) < len(names):
        raise InputError("Some class names repeat. Give one distinct name for each class.")
    return names


def _input_shape(model: keras.Model, image_size: int | tuple[int, int] | None) -> tuple[int, int, int]:
    inputs = getattr(model, "inputs", None)  # a subclassed or unbuilt model declares none
    shape = inputs[0].shape[1:] if inputs else (None, None, 3)
    if len(shape) != 3 or shape[-1] not in (1, 3):
        raise InputError(f"The model must take RGB or grey images, channels last, and it takes {shape}.")
    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size or shape[:2]
    if height is None or width is None:
        raise InputError("This model does not fix the size of its input. Give image_size, as it was trained.")
    return height, width, shape[-1]
