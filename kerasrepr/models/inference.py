"""Making a model quick to run: batch norm folded, precision set, and the call compiled."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from kerasrepr import onednn
from kerasrepr.layers import AuxiliaryHeads, FusedBatchNormalization, GroupedConv2D, LayerScale
from kerasrepr.layers.base import Shape, Tensor, on_tensorflow
from kerasrepr.models import graph
from kerasrepr.models.precision import POLICIES, choose_precision, is_foreign, layer_precisions

# Exact types: a subclass may treat its kernel in any way.
_LINEAR = (layers.Conv2D, GroupedConv2D, layers.DepthwiseConv2D, layers.Dense)
_NORMS = (layers.BatchNormalization, FusedBatchNormalization, LayerScale)


def for_inference(model: keras.Model, precision: str = "auto", any_size: bool = False) -> keras.Model:
    """Return a copy that gives the same answers sooner, and is not for training.

    Each batch norm or layer scale is folded into the layer before it where that is exact, auxiliary
    classifiers are dropped, and kernels are stored in `precision`.
    Layers keep their names, but a convolution that took
    in its batch norm now gives the norm's output: to read it, `graph.cut` the model there first.
    Layers of someone's own code are shared, not copied.

    With `any_size` the copy takes larger images too. Its dense layers then slide over the last feature
    map, as in VGG's dense evaluation, so it may return (batch, rows, columns, classes).
    """
    shapes = [(None, None, None, x.shape[-1]) for x in model.inputs] if any_size else None
    return _rebuild(model, layer_precisions(model, choose_precision(precision)), shapes)


class _SlidingFlatten(keras.Layer):
    """Flattens every window of a feature map, which makes the dense layers after it convolutional."""

    def __init__(self, window: Shape, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = window

    def call(self, x: Tensor) -> Tensor:
        rows, columns = ([slice(at, at + 1 - side or None) for at in range(side)] for side in self.window)
        return ops.concatenate([x[:, row, column] for row in rows for column in columns], axis=-1)


class _TokenDense(layers.Dense):
    """A dense layer on a sequence, in the form that TensorFlow fuses with its bias and GELU."""

    def call(self, x: Tensor) -> Tensor:
        import tensorflow as tf

        y = tf.nn.bias_add(tf.matmul(tf.reshape(x, (-1, x.shape[-1])), self.kernel.value), self.bias.value)
        if self.activation is keras.activations.gelu:
            y = 0.5 * y * (1.0 + tf.math.erf(y * 0.5**0.5))
        else:
            y = self.activation(y)
        return tf.reshape(y, (-1, x.shape[1] or tf.shape(x)[1], self.units))


class _Borrowed(keras.Layer):
    """Calls a layer of someone's own code, whose config may not be enough to copy it."""

    def __init__(self, layer: keras.Layer) -> None:
        super().__init__(name=layer.name, dtype="float32")
        self.layer = layer

    def call(self, *arguments: Any, **keywords: Any) -> Any:
        return self.layer(*arguments, **keywords)

    def compute_output_spec(self, *arguments: Any, **keywords: Any) -> Any:
        return self.layer.compute_output_spec(*arguments, **keywords)


def _rebuild(
    model: keras.Model, precisions: dict[keras.Layer, str], shapes: list[Shape] | None
) -> keras.Model:
    """Replay a model's graph on new layers. `shapes` are those of the inputs, if they are to change."""
    folds = _folds(model)
    copies: dict[Any, Any] = {}

    def step(call: graph.Call, *arguments: Any, **keywords: Any) -> Any:
        layer, first = call.layer, keras.tree.flatten(arguments[:1])
        precision = precisions.get(folds.get(layer, layer), "float32")
        if isinstance(layer, AuxiliaryHeads) or layer in folds.values():
            return layers.Identity(name=layer.name, dtype=POLICIES[precision])(first[0])
        if layer in copies:
            return copies[layer](*arguments, **keywords)
        if not isinstance(layer, keras.Layer):  # a bare operation, such as `x + y`
            return layer(*arguments, **keywords)
        if graph.is_graph(layer):
            copies[layer] = _rebuild(layer, precisions, shapes and [x.shape for x in first])
            return copies[layer](*arguments, **keywords)
        if is_foreign(layer):
            copies[layer] = _Borrowed(layer)
            return copies[layer](*arguments, **keywords)
        if shapes and isinstance(layer, layers.Flatten) and len(first[0].shape) == 4:
            window = call.inputs[0].shape[1:3]
            return _SlidingFlatten(window, name=layer.name, dtype=POLICIES[precision])(first[0])
        copy = copies[layer] = _blank(
            layer, len(first[0].shape) if first else 0, **({"use_bias": True} if layer in folds else {})
        )
        if not getattr(layer, "quantization_mode", None):
            # A mixed policy would cast each float32 kernel again at every call.
            copy.dtype_policy = precision if type(layer) in _LINEAR else POLICIES[precision]
        outputs = copy(*arguments, **keywords)
        copy.set_weights(_folded(layer, folds[layer]) if layer in folds else layer.get_weights())
        if isinstance(copy, layers.Normalization):
            copy.finalize_state()
        return outputs

    return graph.rebuilt(model, step, shapes)


def _blank(layer: keras.Layer, axes: int, **changes: Any) -> keras.Layer:
    """Return an unbuilt copy whose weights will start as zeros: drawing random ones takes seconds."""
    config = layer.get_config()
    zeros = {key: "zeros" for key in config if key.endswith("_initializer")}
    kind = GroupedConv2D if type(layer) is layers.Conv2D and layer.groups > 1 else type(layer)  # needs no XLA
    if kind is layers.Dense and axes == 3 and len(layer.weights) == 2 and layer.use_bias and on_tensorflow():
        kind = _TokenDense
    return kind.from_config({**config, **zeros, **changes})


def _folds(model: keras.Model) -> dict[keras.Layer, keras.Layer]:
    """Return the linear layers whose output goes only to a batch norm, each with that norm."""
    every, makers = graph.calls(model), graph.makers(model)
    calls = Counter(call.layer for call in every)
    uses = Counter(map(id, [*model.outputs, *(x for call in every for x in call.inputs)]))
    folds = {}
    for call in every:
        if type(norm := call.layer) not in _NORMS or id(x := call.inputs[0]) not in makers:
            continue
        layer = makers[id(x)].layer
        if (
            type(layer) in _LINEAR
            and uses[id(x)] == calls[layer] == calls[norm] == 1
            and layer.activation is keras.activations.linear
            and getattr(layer, "data_format", "channels_last") == "channels_last"
            and getattr(norm, "axis", -1) in (-1, len(x.shape) - 1)
            and len(layer.weights) == 1 + layer.use_bias  # neither quantised nor given a low-rank adapter
        ):
            folds[layer] = norm
    return folds


def _folded(layer: keras.Layer, norm: keras.Layer) -> list[np.ndarray]:
    """Return the kernel and bias that do the work of `layer` followed by `norm`."""
    kernel, bias = layer.kernel.numpy(), layer.bias.numpy() if layer.use_bias else 0
    if isinstance(norm, LayerScale):
        return [x * norm.gamma.numpy() for x in (kernel, bias)]
    scale = (norm.gamma.numpy() if norm.scale else 1) / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    bias = (bias - norm.moving_mean.numpy()) * scale + (norm.beta.numpy() if norm.center else 0)
    channels = kernel.shape[-2:] if isinstance(layer, layers.DepthwiseConv2D) else -1
    return [kernel * scale.reshape(channels), bias]


def forward(model: keras.Model) -> Callable[[np.ndarray], Any]:
    """Return a function from a batch of uint8 images to the model's output or outputs, as float32 arrays.

    It compiles once, runs on one device of any backend, and reads the model's weights at each call.
    """
    run = _COMPILERS.get(keras.backend.backend(), _eager)(model)
    return lambda images: keras.tree.map_structure(ops.convert_to_numpy, run(images))


def _float32(outputs: Any) -> Any:
    return keras.tree.map_structure(lambda x: ops.cast(x, "float32"), outputs)


def _eager(model: keras.Model) -> Callable[[Tensor], Any]:
    return lambda images: _float32(model(ops.cast(images, "float32"), training=False))


def _tensorflow(model: keras.Model) -> Callable[[np.ndarray], Any]:
    import tensorflow as tf

    signature = [tf.TensorSpec((None, *model.inputs[0].shape[1:]), tf.uint8)]
    # Called directly, the functions of several models would be taken for one that keeps being retraced.
    traced = functools.cache(tf.function(_eager(model), signature, autograph=False).get_concrete_function)

    def call(images: np.ndarray) -> Any:
        return traced()(tf.convert_to_tensor(images, tf.uint8))

    def doubling(images: np.ndarray) -> Any:
        if len(images) > 1:
            return call(images)
        return keras.tree.map_structure(lambda x: x[::2], call(np.concatenate([images, images])))

    return doubling if onednn.has_slow_spots() else call


def _jax(model: keras.Model) -> Callable[[np.ndarray], Any]:
    import jax

    @jax.jit
    def call(state: Any, images: Tensor) -> Any:
        return _float32(model.stateless_call(*state, ops.cast(images, "float32"), training=False)[0])

    compiled: dict[tuple[int, ...], int] = {}

    def run(images: np.ndarray) -> Any:
        # JAX compiles for every shape, so a short batch is padded to the longest one seen.
        count, shape = len(images), images.shape[1:]
        compiled[shape] = max(count, compiled.get(shape, 0))
        padded = np.pad(images, [(0, compiled[shape] - count)] + [(0, 0)] * len(shape))
        groups = model.trainable_variables, model.non_trainable_variables
        outputs = call([[variable.value for variable in group] for group in groups], padded)
        # An output may have several rows for each image, as `Orientations` makes: one batch after another.
        return keras.tree.map_structure(
            lambda x: np.asarray(x)[np.arange(len(x)) % len(padded) < count], outputs
        )

    return run


_COMPILERS = {"tensorflow": _tensorflow, "jax": _jax}
