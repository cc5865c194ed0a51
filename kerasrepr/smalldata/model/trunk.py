"""Finding the layers that a method acts on, in any family, and putting others in their place."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import layers

from kerasrepr.errors import InputError
from kerasrepr.layers import Orientations, PatchTokens
from kerasrepr.layers.base import Tensor
from kerasrepr.models import anatomy, graph, stages
from kerasrepr.models.graph import cut


def trunk(model: keras.Model) -> list[keras.Layer]:
    """Return the layers that every path from the image to the prediction passes through, in order."""
    return [call.layer for call in anatomy.trunk(model) if isinstance(call.layer, keras.Layer)]


def stage_ends(model: keras.Model) -> list[str]:
    """Return the names of the first activated feature map, and of the last one at each resolution."""
    if graph.has_layer(model, PatchTokens):  # one resolution throughout
        return list(stages(model))
    body = trunk(model)
    classifier = max((at for at, layer in enumerate(body) if layer.weights), default=0)
    maps = [
        layer
        for layer in body[:classifier]
        if not (isinstance(layer, anatomy.ADDS_NOTHING) or keras.tree.is_nested(layer.output))
        and len(layer.output.shape) == 4
    ]
    linear = keras.activations.linear
    activated = (isinstance(x, layers.ReLU) or getattr(x, "activation", linear) is not linear for x in maps)
    maps = maps[next((at for at, found in enumerate(activated) if found), len(maps)) :]
    if not maps:
        raise InputError(f"No feature maps were found in {model.name!r}. Use --method distill.")
    ends = {layer.output.shape[1:3]: layer.name for layer in maps}
    return list(dict.fromkeys([maps[0].name, *ends.values()]))


def tapped(model: keras.Model, names: list[str]) -> keras.Model:
    """Return a model that shares this one's weights, and whose outputs are the named feature maps."""
    if any(isinstance(layer, Orientations) for layer in trunk(model)):
        raise InputError(
            "This teacher turns each image several ways, so it has no one map. Use --method distill."
        )
    outputs = [cut(model, name).outputs[0] for name in names]
    for name, output in zip(names, outputs, strict=True):
        if len(output.shape) != 4:
            raise InputError(f"{name} is not a feature map. Name one such as {', '.join(stage_ends(model))}.")
    return keras.Model(model.inputs[0], outputs)


def rewired(model: keras.Model, calls: Mapping[keras.Layer, Callable[[Tensor], Tensor]]) -> keras.Model:
    """Return a model of the same layers, but which makes each of `calls` in place of that layer's own."""

    def step(call: graph.Call, *arguments: Any, **keywords: Any) -> Tensor:
        return calls[call.layer](*arguments) if call.layer in calls else call.layer(*arguments, **keywords)

    twin = graph.rebuilt(model, step)
    return graph.assemble(twin.input, twin.output, model.name)
