"""Making a model quick to run: batch norm folded, precision set, and the call compiled."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from kerasrepr.errors import unknown
from kerasrepr.layers import AuxiliaryHeads, FusedBatchNormalization, GroupedConv2D
from kerasrepr.layers.base import Shape, Tensor
from kerasrepr.models.precision import POLICIES, choose_precision, is_foreign, layer_precisions

# Exact types: a subclass may treat its kernel in any way.
_LINEAR = (layers.Conv2D, GroupedConv2D, layers.DepthwiseConv2D, layers.Dense)
_NORMS = (layers.BatchNormalization, FusedBatchNormalization)


def for_inference(model: keras.Model, precision: str = "auto", any_size: bool = False) -> keras.Model:
    """Return a copy that gives the same answers sooner, and is not for training.

    Each batch norm is folded into the layer before it where that is exact, auxiliary classifiers are
    dropped, and kernels are stored in `precision`. Layers keep their names, but a convolution that took
    in its batch norm now gives the norm's output: to read it, `cut` the model there first.
    Layers of someone's own code are shared, not copied.

    With `any_size` the copy takes larger images too. Its dense layers then slide over the last feature
    map, as in VGG's dense evaluation, so it may return (batch, rows, columns, classes).
    """
    shapes = [(None, None, None, x.shape[-1]) for x in model.inputs] if any_size else None
    return _rebuild(model, layer_precisions(model, choose_precision(precision)), shapes)


def cut(model: keras.Model, name: str) -> keras.Model:
    """Return the model up to the named layer, which may be inside a nested model. Weights are shared."""
    if (part := _cut(model, name)) is None:
        raise unknown("layer", name, _layer_names(model))
    return part


def _layer_names(model: keras.Model) -> Iterator[str]:
    for node in graph_nodes(model):
        yield from _layer_names(node.operation) if is_graph(node.operation) else [node.operation.name]


def _cut(model: keras.Model, name: str) -> keras.Model | None:
    for node in graph_nodes(model):
        if node.operation.name == name:
            return keras.Model(model.inputs[0], node.outputs[0])
        if is_graph(node.operation) and (inner := _cut(node.operation, name)) is not None:
            return keras.Model(model.inputs[0], inner(node.input_tensors[0]))
    return None


def is_graph(layer: Any) -> bool:
    return isinstance(layer, keras.Model) and hasattr(layer, "inputs")


def graph_nodes(model: keras.Model) -> list[Any]:
    """Return the calls that make up a functional or Sequential model, each after its inputs."""
    by_depth = keras.Model(model.inputs, model.outputs)._nodes_by_depth
    return [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth] if not node.is_input]


class _SlidingFlatten(keras.Layer):
    """Flattens every window of a feature map, which makes the dense layers after it convolutional."""

    def __init__(self, window: Shape, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = window

    def call(self, x: Tensor) -> Tensor:
        rows, columns = ([slice(at, at + 1 - side or None) for at in range(side)] for side in self.window)
        return ops.concatenate([x[:, row, column] for row in rows for column in columns], axis=-1)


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
    nodes = graph_nodes(model)
    folds = _folds(nodes, model.outputs)
    inputs = [
        keras.Input(batch_shape=shape, dtype=x.dtype, name=x.name)
        for x, shape in zip(model.inputs, shapes or [x.shape for x in model.inputs], strict=True)
    ]
    tensors = dict(zip(map(id, model.inputs), inputs, strict=True))
    copies: dict[Any, Any] = {}
    for node in nodes:
        layer = node.operation
        arguments, keywords = node.arguments.fill_in(tensors)
        first = keras.tree.flatten(arguments[:1])
        precision = precisions.get(folds.get(layer, layer), "float32")
        if isinstance(layer, AuxiliaryHeads) or layer in folds.values():
            outputs = layers.Identity(name=layer.name, dtype=POLICIES[precision])(first[0])
        elif layer in copies:
            outputs = copies[layer](*arguments, **keywords)
        elif is_graph(layer):
            copies[layer] = _rebuild(layer, precisions, shapes and [x.shape for x in first])
            outputs = copies[layer](*arguments, **keywords)
        elif isinstance(layer, keras.Layer) and is_foreign(layer):
            copies[layer] = _Borrowed(layer)
            outputs = copies[layer](*arguments, **keywords)
        elif shapes and isinstance(layer, layers.Flatten) and len(first[0].shape) == 4:
            window = node.input_tensors[0].shape[1:3]
            outputs = _SlidingFlatten(window, name=layer.name, dtype=POLICIES[precision])(first[0])
        elif isinstance(layer, keras.Layer):
            copy = copies[layer] = _blank(layer, **({"use_bias": True} if layer in folds else {}))
            if not getattr(layer, "quantization_mode", None):
                # A mixed policy would cast each float32 kernel again at every call.
                copy.dtype_policy = precision if type(layer) in _LINEAR else POLICIES[precision]
            outputs = copy(*arguments, **keywords)
            copy.set_weights(_folded(layer, folds[layer]) if layer in folds else layer.get_weights())
            if isinstance(copy, layers.Normalization):
                copy.finalize_state()
        else:  # a bare operation, such as `x + y`
            outputs = layer(*arguments, **keywords)
        tensors.update(zip(map(id, node.outputs), keras.tree.flatten(outputs), strict=True))
    results = [tensors[id(x)] for x in model.outputs]
    if isinstance(model, keras.Sequential):
        return keras.Model(inputs[0], results[0], name=model.name)
    pack = keras.tree.pack_sequence_as
    return keras.Model(pack(model.input, inputs), pack(model.output, results), name=model.name)


def _blank(layer: keras.Layer, **changes: Any) -> keras.Layer:
    """Return an unbuilt copy whose weights will start as zeros: drawing random ones takes seconds."""
    config = layer.get_config()
    zeros = {key: "zeros" for key in config if key.endswith("_initializer")}
    kind = GroupedConv2D if type(layer) is layers.Conv2D and layer.groups > 1 else type(layer)  # needs no XLA
    return kind.from_config({**config, **zeros, **changes})


def _folds(nodes: list[Any], outputs: list[Tensor]) -> dict[keras.Layer, keras.Layer]:
    """Return the linear layers whose output goes only to a batch norm, each with that norm."""
    calls = Counter(node.operation for node in nodes)
    uses = Counter(map(id, [*outputs, *(x for node in nodes for x in node.input_tensors)]))
    makers = {id(x): node.operation for node in nodes for x in node.outputs}
    folds = {}
    for node in nodes:
        if type(norm := node.operation) not in _NORMS:
            continue
        x = node.input_tensors[0]
        layer: Any = makers.get(id(x))
        if (
            type(layer) in _LINEAR
            and uses[id(x)] == calls[layer] == calls[norm] == 1
            and layer.activation is keras.activations.linear
            and getattr(layer, "data_format", "channels_last") == "channels_last"
            and norm.axis in (-1, len(x.shape) - 1)
            and len(layer.weights) == 1 + layer.use_bias  # neither quantised nor given a low-rank adapter
        ):
            folds[layer] = norm
    return folds


def _folded(layer: keras.Layer, norm: keras.Layer) -> list[np.ndarray]:
    """Return the kernel and bias that do the work of `layer` followed by `norm`."""
    kernel, bias = layer.kernel.numpy(), layer.bias.numpy() if layer.use_bias else 0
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
    return tf.function(_eager(model), input_signature=signature, autograph=False)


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
        return keras.tree.map_structure(lambda x: np.asarray(x)[:count], outputs)

    return run


_COMPILERS = {"tensorflow": _tensorflow, "jax": _jax}
