"""A backbone cut at its stages, and the one Keras model that a study saves."""

from collections.abc import Mapping
from dataclasses import replace

import keras
import numpy as np

from kerasrepr.errors import InputError
from kerasrepr.inference.views import whole_image
from kerasrepr.info import ModelInfo
from kerasrepr.layers import ImageInput, MeanOverOrientations, MomentPooling, Orientations
from kerasrepr.layers.base import Tensor
from kerasrepr.models import model_info, stages
from kerasrepr.models.describe import image_input
from kerasrepr.probing.blend import LayerBlend


def stage_outputs(backbone: keras.Model, info: ModelInfo, turns: bool) -> tuple[Tensor, list[Tensor]]:
    """Return a new input, and the backbone's stages applied to it or to its eight `Orientations`."""
    if any(isinstance(layer, MomentPooling) for layer in backbone.layers):
        raise InputError("A study's model cannot be a backbone. Use the backbone that it was made from.")
    first = image_input(backbone)
    body = keras.Function(first.output, [backbone.get_layer(name).output for name in stages(backbone)])
    images = keras.Input((*info.rule.crop, 3), name="images")
    x = ImageInput(info, first.mean.tolist(), first.std.tolist(), first.bgr, name="input")(images)
    # `call` replays the layers one by one, so each stage can still be found by name.
    return images, body.call(Orientations(name="orientations")(x) if turns else x)


def pooled(outputs: list[Tensor]) -> Tensor:
    """Put the stages side by side: a map's means and deviations, and a dense layer as it is."""
    parts = [
        MomentPooling(name=f"moments{index}")(x) if x.ndim == 4 else x for index, x in enumerate(outputs, 1)
    ]
    return keras.layers.Concatenate(name="moments")(parts)


def build_model(backbone: keras.Model, blend: LayerBlend, task: Mapping[str, str]) -> keras.Model:
    """Return the backbone and a fitted blend as one model, which gains one weight per feature and class.

    `task` gives the study's name for each class of the source, in the order of the outputs.
    """
    class_names = tuple(dict.fromkeys(task.values()))
    info = replace(
        whole_image(model_info(backbone)),
        class_names=class_names,
        merged=tuple((old, new) for old, new in task.items() if old != new),
        threshold=float(blend.priors_[1]) if len(class_names) == 2 else None,
        synsets=(),
        logits=False,
        precision="float32",
    )
    turns = blend.pooling_ == 1
    images, outputs = stage_outputs(backbone, info, turns)
    features = MeanOverOrientations(name="orientations_mean")(pooled(outputs)) if turns else pooled(outputs)
    head = keras.layers.Dense(len(class_names), "softmax", name="blend")
    model = keras.Model(images, head(features), name="study")
    kernel = np.split(blend.coef_, blend.poolings, axis=1)[blend.pooling_].T
    head.set_weights([kernel, blend.intercept_ + np.log(blend.priors_)])
    return model
