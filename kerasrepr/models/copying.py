"""Copying someone's own model into one flat graph of new layers, which can be cut, trained and saved."""

import logging
from collections.abc import Collection
from typing import Any

import keras
from keras import layers, ops

from kerasrepr.errors import InputError
from kerasrepr.layers import FusedBatchNormalization, ImageInput
from kerasrepr.layers.base import Tensor
from kerasrepr.models import graph
from kerasrepr.models.precision import is_foreign
from kerasrepr.models.pretrained import covers

logger = logging.getLogger(__name__)


class Copier:
    """Calls copies of a model's layers on a new input. Nested models are opened up, and nothing is frozen.

    Args:
        fresh: Layers that keep the random start of their copy. A name also covers the layers `name_*`.
        marks: Bare operations, such as `x + y`, whose output is to get a layer of the given name.

    Attributes:
        new: The names of the copies that are `fresh`, or whose weights no longer fit their input.
        replaced: The model's `ImageInput`, if the new input has already done its work.
    """

    def __init__(self, fresh: Collection[str] = (), marks: dict[Any, str] | None = None) -> None:
        self.fresh, self.marks = fresh, marks or {}
        self.new: list[str] = []
        self.replaced: ImageInput | None = None
        self._copies: dict[keras.Layer, keras.Layer] = {}
        self._names = {"images", "input"}

    def __call__(self, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(layer, keras.Sequential):  # which has no graph until it is built
            (x,) = arguments
            for each in layer.layers:
                x = self(each, x)
            return x
        if graph.is_graph(layer):
            inputs = keras.tree.flatten(arguments[0])
            outputs = graph.replay(layer, inputs, lambda call, *a, **k: self(call.layer, *a, **k))
            return outputs[0] if len(outputs) == 1 else outputs
        if isinstance(layer, keras.Model):
            return self(_traced(layer, arguments[0]), *arguments)
        if isinstance(layer, ImageInput):
            return (
                arguments[0]
                if layer is self.replaced
                else _scaled(layer, arguments[0], self._unused("scaling"))
            )
        if isinstance(layer, layers.Lambda):
            return _inlined(layer, arguments[0])
        if not isinstance(layer, keras.Layer):
            outputs = type(layer).from_config({**layer.get_config(), "name": self._unused(layer.name)})(
                *arguments, **keywords
            )
            return (
                layers.Identity(name=self._unused(self.marks[layer]))(outputs)
                if layer in self.marks
                else outputs
            )
        if is_augmentation(layer):  # which would otherwise act whenever a caller does not say
            keywords["training"] = False
        if layer in self._copies:
            return self._copies[layer](*arguments, **keywords)
        copy = self._copies[layer] = _unbuilt(layer, self._unused(layer.name))
        outputs = copy(*arguments, **keywords)
        if layer.weights:
            self._fill(copy, layer)
        return outputs

    def _fill(self, copy: keras.Layer, layer: keras.Layer) -> None:
        values = layer.get_weights()
        if _is_depthwise(layer):
            values[0] = values[0].swapaxes(2, 3)
        fits = [tuple(x.shape) for x in copy.weights] == [x.shape for x in values]
        if not fits or any(covers(name, copy) for name in self.fresh):
            self.new.append(copy.name)
            return
        copy.set_weights(values)
        if isinstance(copy, layers.Normalization):
            copy.finalize_state()

    def _unused(self, name: str) -> str:
        """Nested models may have used one name twice."""
        free, count = name, 1
        while free in self._names:
            count += 1
            free = f"{name}_{count}"
        self._names.add(free)
        return free


def is_augmentation(layer: object) -> bool:
    return type(layer).__name__.startswith("Rand") and type(layer).__module__.startswith("keras.")


def _is_depthwise(layer: keras.Layer) -> bool:
    one_each = type(layer) is layers.Conv2D and layer.built and layer.kernel.shape[2] == 1
    return bool(one_each and layer.groups == layer.filters > 1)


def _unbuilt(layer: keras.Layer, name: str) -> keras.Layer:
    kind = type(layer)
    try:
        config = {**layer.get_config(), "name": name, "trainable": True}
        if kind is layers.BatchNormalization:  # Keras's momentum leaves wrong statistics after a short run
            kind, config["momentum"] = FusedBatchNormalization, min(layer.momentum, 0.9)
        if _is_depthwise(layer):  # as a grouped convolution it needs XLA, and is many times slower
            kind = layers.DepthwiseConv2D
            config = {key.replace("kernel_", "depthwise_"): value for key, value in config.items()}
            config["kernel_size"] = config.pop("depthwise_size")
            del config["filters"], config["groups"]
        copy = kind.from_config(config)
    except (NotImplementedError, TypeError, ValueError) as error:
        raise InputError(
            f"The layer {layer.name!r} cannot be copied or saved. Give {kind.__name__} a get_config() that "
            "returns its arguments, and let its __init__ pass **kwargs on."
        ) from error
    if layer.dtype_policy.name.startswith("mixed"):  # saved models are float32
        copy.dtype_policy = "float32"
    if (
        is_foreign(layer)
        and keras.saving.get_registered_object(keras.saving.get_registered_name(kind)) is None
    ):
        keras.saving.get_custom_objects()[kind.__name__] = kind
        logger.warning(
            f"A saved model with {kind.__name__} opens in this process, and in others only where Keras knows "
            "that class. Decorate it with keras.saving.register_keras_serializable(), and import it first."
        )
    return copy


def _scaled(layer: ImageInput, images: Tensor, name: str) -> Tensor:
    """Do the work of an `ImageInput` that is no longer the first layer."""
    x = layers.Rescaling((1 / layer.std).tolist(), (-layer.mean / layer.std).tolist(), name=name)(images)
    return ops.flip(x, axis=-1) if layer.bgr else x


def _inlined(layer: layers.Lambda, inputs: Any) -> Any:
    """Replace a function by the operations that it calls, since no code in a saved file is run."""
    try:
        return layer.function(inputs, **layer.arguments)
    except Exception as error:  # someone's own code can raise anything
        raise InputError(
            f"The Lambda layer {layer.name!r} could not be saved without its code. Write it in keras.ops, "
            "or use an ordinary layer such as Rescaling."
        ) from error


def _traced(model: keras.Model, like: Tensor) -> keras.Model:
    """Return the graph that a subclassed model's `call` makes."""
    images = keras.Input(like.shape[1:])
    try:
        return keras.Model(images, model.call(images))
    except Exception as error:  # someone's own code can raise anything
        raise InputError(
            f"The layers of {model.name!r} cannot be traced, since its call() uses more than Keras's layers "
            "and keras.ops. Build it as a functional or Sequential model."
        ) from error
