"""The parts of any model: from its family's contract where it has one, and otherwise from its graph."""

from collections import Counter
from itertools import pairwise

import keras
import numpy as np
from keras import layers

from kerasrepr.layers import AuxiliaryHeads, DynamicAttentionPooling, ImageInput, LocalResponseNormalization
from kerasrepr.layers.base import Tensor
from kerasrepr.layers.multihead import MultiHead, all_layers
from kerasrepr.models import graph
from kerasrepr.models.contract import CONTRACTS, Contract

MOST_STAGES = 4

ADDS_NOTHING = (
    layers.ZeroPadding2D,
    layers.MaxPooling2D,
    layers.AveragePooling2D,
    layers.Dropout,
    LocalResponseNormalization,
)
"""A map after one of these holds no feature that the map before it lacks."""

_SCORING = (None, keras.activations.linear, keras.activations.softmax, keras.activations.sigmoid)


def contract_of(model: keras.Model) -> Contract | None:
    """Return the family's contract, unless someone has wrapped the model or given it a head of their own."""
    first = next((layer for layer in model.layers if isinstance(layer, ImageInput)), None)
    if first is None or (contract := CONTRACTS.get(first.info.architecture)) is None:
        return None
    names = [layer.name for layer in model.layers]
    last = max((at for at, name in enumerate(names) if name in contract.stages), default=None)
    if last is None:
        return None
    return contract if all(contract.in_head(x.name) for x in model.layers[last + 1 :] if x.weights) else None


def trunk(model: keras.Model) -> list[graph.Call]:
    """Return the calls that every path from the image to the prediction passes through, in order."""
    passed: dict[int, list[graph.Call]] = {id(x): [] for x in model.inputs}
    for call in graph.calls(model):
        first, *others = (passed[id(x)] for x in call.inputs)
        if others and not isinstance(call.layer, AuxiliaryHeads):
            shared = set(first).intersection(*others)
            first = [earlier for earlier in first if earlier in shared]
        own = trunk(call.layer) if graph.is_graph(call.layer) else [call]
        passed.update((id(x), first + own) for x in call.outputs)
    return passed[id(model.outputs[0])]


def classifier_layer(model: keras.Model) -> keras.Layer | None:
    """Return the layer that turns features into class scores, or None if the model ends in features."""
    every = list(all_layers(model))
    if contract := contract_of(model):
        scoring = [layer for layer in every if contract.classifies(layer.name)]
        return next((x for x in scoring if x.name in contract.classifiers[:1]), next(iter(scoring), None))
    main = [call.layer for call in trunk(model)]
    weighted = [layer for layer in (main if isinstance(every[-1], MultiHead) else every) if _learns(layer)]
    if len(model.outputs[0].shape) != 2 or not weighted or (last := weighted[-1]) not in main:
        return None
    ending = main[main.index(last) :]
    rectified = any(
        isinstance(x, layers.ReLU) or getattr(x, "activation", None) not in _SCORING for x in ending
    )
    return (
        last
        if isinstance(last, layers.Dense | layers.Conv2D | DynamicAttentionPooling) and not rectified
        else None
    )


def ends_in_logits(model: keras.Model) -> bool:
    """Return whether neither a softmax nor a sigmoid follows the classifier."""
    main = [call.layer for call in trunk(model)]
    for layer in main[main.index(classifier_layer(model)) :]:
        squashes = type(layer).__name__ in ("Softmax", "Sigmoid")  # a layer, or a bare operation
        if squashes or isinstance(layer, MultiHead) or getattr(layer, "activation", None) in _SCORING[2:]:
            return False
    return True


def last_map(model: keras.Model) -> Tensor | None:
    """Return the feature map that a flat model's head reads."""
    classifier, read = classifier_layer(model), None
    for call in graph.calls(model):
        if call.layer is classifier:
            break
        if _is_map(call.outputs[0]):
            read = call.outputs[0]
    return read


def head_layers(model: keras.Model) -> tuple[str, ...]:
    """Return the names of the layers with weights that come after the last feature map."""
    if contract := contract_of(model):
        return tuple(layer.name for layer in model.layers if layer.weights and contract.in_head(layer.name))
    read = last_map(model)
    body = [] if read is None else keras.Model(model.inputs, read).layers
    return tuple(layer.name for layer in model.layers if _learns(layer) and layer not in body)


def depths(model: keras.Model) -> dict[str, float]:
    """Return how deep each layer with weights lies, from 0 for the stem to 1 for the head.

    The layers of one residual branch share a depth, and a norm shares that of the kernel before it.
    """
    head, narrows = head_layers(model), {call.layer for call in trunk(model)}
    steps, step, closed = {}, -1, True
    for call in graph.calls(model):
        layer = call.layer
        if _learns(layer) and layer.name not in head:
            if closed and (step < 0 or layer not in narrows or hasattr(layer, "kernel")):
                step, closed = step + 1, False
            steps[layer.name] = step
        closed = closed or layer in narrows or isinstance(layer, layers.Add)
    return {name: at / (step + 1) for name, at in steps.items()} | dict.fromkeys(head, 1.0)


def find_stages(model: keras.Model) -> list[graph.Call]:
    """Return the calls that make the last feature map at each of a flat model's deepest resolutions.

    Without feature maps, they are those of its hidden dense layers.
    """
    main, classifier = trunk(model), classifier_layer(model)
    every = [call.layer for call in graph.calls(model)]
    start = next((at for at, layer in enumerate(every) if _learns(layer)), len(every))
    inside, uses = set(every[start : every.index(classifier) if classifier else None]), Counter(every)
    body = [call for call in main if call.layer in inside and uses[call.layer] == len(call.outputs) == 1]
    maps = [call for call in body if _is_map(call.outputs[0]) and not isinstance(call.layer, ADDS_NOTHING)]
    # An unpadded convolution trims a map, and only a stride halves it.
    ends = [one for one, after in pairwise(maps) if one.outputs[0].shape[1] > 1.5 * after.outputs[0].shape[1]]
    found = [*ends, *maps[-1:]] or [call for call in body if isinstance(call.layer, layers.Dense)]
    return found[-MOST_STAGES:]


def is_trained(model: keras.Model) -> bool:
    """Return False if a model has biases or batch statistics, and all are still as they started."""
    telling = [x for x in model.weights if x.name in ("bias", "beta", "moving_mean") and x.shape != (1,)]
    return not telling or any(np.ptp(x.numpy()) > 0 for x in telling)


def _learns(layer: object) -> bool:
    return bool(getattr(layer, "weights", None)) and not isinstance(layer, layers.Normalization)


def _is_map(x: Tensor) -> bool:
    return len(x.shape) == 4 and tuple(x.shape[1:3]) != (1, 1)
