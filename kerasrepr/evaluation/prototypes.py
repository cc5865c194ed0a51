"""Classifying by the nearest class mean, which is a dense layer on top of an embedding."""

from collections.abc import Callable, Iterable
from itertools import islice

import keras
import numpy as np
from keras import layers

from kerasrepr.errors import InputError
from kerasrepr.evaluation.predictor import batch_size
from kerasrepr.layers import UnitLength
from kerasrepr.layers.base import Tensor
from kerasrepr.models import model_info
from kerasrepr.models.inference import forward, graph_nodes, is_graph
from kerasrepr.models.precision import is_foreign

EMBEDDING = "embedding"

CONTRAST = 8.0
"""The mean lead, in logits, that a prototype has for its own class over another."""


def is_embedding_model(model: keras.Model) -> bool:
    return any(isinstance(layer, UnitLength) and layer.name == EMBEDDING for layer in model.layers)


def last_features(model: keras.Model) -> Tensor:
    """Return what a classifier's last layer with weights is given: before any dropout, and as a vector."""
    x = _classified(model)
    if x is None:
        raise InputError(
            f"The features of {model.name!r} cannot be told from its classifier. It must be a functional "
            "or Sequential model that ends in one of Keras's own layers, such as Dense."
        )
    return layers.GlobalAveragePooling2D(name="embedding_pool")(x) if len(x.shape) == 4 else x


def _classified(model: keras.Model) -> Tensor | None:
    makers = {id(x): node for node in graph_nodes(model) for x in node.outputs}
    node = makers.get(id(model.outputs[0]))
    while node and not getattr(node.operation, "weights", None):
        node = makers.get(id(node.input_tensors[0]))
    if node is None or (is_foreign(node.operation) and not is_graph(node.operation)):
        return None
    layer, x = node.operation, node.input_tensors[0]
    if is_graph(layer) and (inner := _classified(layer)) is not layer.inputs[0]:
        return None if inner is None else keras.Model(layer.inputs[0], inner, name=layer.name)(x)
    while id(x) in makers and isinstance(makers[id(x)].operation, layers.Dropout):
        x = makers[id(x)].input_tensors[0]
    return x


class NearestPrototype:
    """Puts a classifier on a model that returns embeddings. The two share their layers.

    Attributes:
        model: The classifier. It answers alike for all classes until it has prototypes.
    """

    def __init__(self, embedder: keras.Model, classes: int) -> None:
        self._embedder = embedder
        self._head = layers.Dense(
            classes, "softmax", kernel_initializer="zeros", dtype="float32", name="prototypes"
        )
        self.model = keras.Model(embedder.input, self._head(embedder.output), name=embedder.name)

    def fitter(self) -> Callable[[Iterable[np.ndarray], np.ndarray], None]:
        """Return a function that sets the prototypes from uint8 views and their labels, a batch at a time.

        It keeps the precision that the embedder has at its first call.
        """
        embed, size = forward(self._embedder), batch_size(*model_info(self._embedder).rule.crop)

        def fit(views: Iterable[np.ndarray], labels: np.ndarray) -> None:
            sums, views, done = np.zeros(self._head.kernel.shape[::-1]), iter(views), 0
            while batch := list(islice(views, size)):
                np.add.at(sums, labels[done : done + len(batch)], embed(np.stack(batch)))
                done += len(batch)
            self._head.set_weights(linear_form(sums / np.bincount(labels, minlength=len(sums))[:, None]))

        return fit


def linear_form(prototypes: np.ndarray) -> list[np.ndarray]:
    """Return the kernel and bias whose softmax is that of minus the scaled squared distances.

    The scale follows the prototypes' spread, since some models keep all images close together.
    """
    centre = prototypes.mean(axis=0)
    offsets = prototypes - centre  # a shift of all logits changes nothing, and small ones round better
    apart = 2 * np.square(offsets).sum() / (len(offsets) - 1)
    scale = CONTRAST / max(apart, 1e-6)
    return [2 * scale * offsets.T, -scale * (offsets * (prototypes + centre)).sum(axis=1)]
