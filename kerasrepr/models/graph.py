"""Reading and replaying a functional model's graph. No other file uses Keras's private attributes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from kerasrepr.errors import unknown
from kerasrepr.layers import Classifier, MeanOverOrientations, Orientations
from kerasrepr.layers.base import Shape, Tensor
from kerasrepr.layers.multihead import MultiHead, all_layers


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a layer, a nested model or a bare operation, with its symbolic tensors."""

    layer: Any
    inputs: list[Tensor]
    outputs: list[Tensor]


Step = Callable[..., Any]
"""Takes a `Call` and then the layer's arguments, and returns what stands in for the layer's output."""


def is_graph(layer: Any) -> bool:
    return isinstance(layer, keras.Model) and hasattr(layer, "inputs")


def _nodes(model: keras.Model) -> list[Any]:
    by_depth = keras.Model(model.inputs, model.outputs)._nodes_by_depth
    return [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth] if not node.is_input]


def _call(node: Any) -> Call:
    return Call(node.operation, node.input_tensors, node.outputs)


def calls(model: keras.Model) -> list[Call]:
    """Return the calls that make up a functional or Sequential model, each after its inputs."""
    return list(map(_call, _nodes(model)))


def first_layer(model: keras.Model) -> Any:
    """Return the layer that a model's input meets first, inside any nested model."""
    if isinstance(model, keras.Sequential):
        layer = next(iter(model.layers), None)
    else:
        layer = next((call.layer for call in calls(model)), None) if is_graph(model) else None
    return first_layer(layer) if isinstance(layer, keras.Model) else layer


def makers(model: keras.Model) -> dict[int, Call]:
    """Return the call that made each tensor of a model, by the tensor's `id`."""
    return {id(x): call for call in calls(model) for x in call.outputs}


def maker(tensor: Tensor) -> Any:
    """Return the layer that made a symbolic tensor."""
    return tensor._keras_history.operation


def consumers(tensor: Tensor) -> list[Any]:
    """Return the layers, of any model, that have been called on an output of this tensor's maker."""
    return [node.operation for node in maker(tensor)._outbound_nodes]


def replay(model: keras.Model, inputs: Sequence[Tensor], step: Step) -> list[Tensor]:
    """Pass symbolic or real tensors through a model's graph, with `step` in place of each call."""
    nodes, tensors = _nodes(model), dict(zip(map(id, model.inputs), inputs, strict=True))
    uses = Counter(map(id, [*model.outputs, *(x for node in nodes for x in node.input_tensors)]))
    for node in nodes:
        arguments, keywords = node.arguments.fill_in(tensors)
        outputs = step(_call(node), *arguments, **keywords)
        tensors.update(zip(map(id, node.outputs), keras.tree.flatten(outputs), strict=True))
        uses.subtract(map(id, node.input_tensors))
        tensors = {key: value for key, value in tensors.items() if uses[key]}  # real ones can be large
    return [tensors[id(x)] for x in model.outputs]


def rebuilt(model: keras.Model, step: Step, shapes: Sequence[Shape] | None = None) -> keras.Model:
    """Return the model that `replay` makes. `shapes` are those of the inputs, if they are to change."""
    inputs = [
        keras.Input(batch_shape=shape, dtype=x.dtype, name=x.name)
        for x, shape in zip(model.inputs, shapes or [x.shape for x in model.inputs], strict=True)
    ]
    outputs = replay(model, inputs, step)
    if isinstance(model, keras.Sequential):
        return keras.Model(inputs[0], outputs[0], name=model.name)
    pack = keras.tree.pack_sequence_as
    return keras.Model(pack(model.input, inputs), pack(model.output, outputs), name=model.name)


def assemble(inputs: Tensor, outputs: Tensor, name: str | None = None) -> keras.Model:
    """Return a plain `keras.Model`, or a `Classifier` where the last layer has several heads."""
    model = keras.Model(inputs, outputs, name=name)
    return (
        Classifier(inputs, outputs, name=name) if isinstance([*all_layers(model)][-1], MultiHead) else model
    )


def cut(model: keras.Model, name: str) -> keras.Model:
    """Return the model up to the named layer, which may be inside a nested model. Weights are shared."""
    if (part := _cut(model, name)) is None:
        raise unknown("layer", name, _layer_names(model))
    return part


def _layer_names(model: keras.Model) -> Iterator[str]:
    for call in calls(model):
        yield from _layer_names(call.layer) if is_graph(call.layer) else [call.layer.name]


def _cut(model: keras.Model, name: str) -> keras.Model | None:
    for call in calls(model):
        if call.layer.name == name:
            return keras.Model(model.inputs[0], call.outputs[0])
        if is_graph(call.layer) and (inner := _cut(call.layer, name)) is not None:
            return keras.Model(model.inputs[0], inner(call.inputs[0]))
    return None


def has_layer(model: keras.Model, kind: type) -> bool:
    """Return whether a model, or one nested in it, has a layer of this class."""
    return any(isinstance(layer, kind) for layer in all_layers(model))


def upright(part: keras.Model) -> keras.Model:
    """Return a part of a study's model without its flips and turns, unless the part averages them."""
    if not has_layer(part, Orientations) or has_layer(part, MeanOverOrientations):
        return part

    def step(call: Call, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(call.layer, Orientations):
            return keras.layers.Identity(name=call.layer.name)(*arguments)
        return (upright(call.layer) if is_graph(call.layer) else call.layer)(*arguments, **keywords)

    return rebuilt(part, step)
