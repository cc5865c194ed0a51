"""Classifying by the nearest class mean, which is a dense layer on top of an embedding."""

from collections.abc import Callable, Iterable

import keras
import numpy as np
from keras import layers

from kerasrepr.errors import InputError
from kerasrepr.inference import Runner
from kerasrepr.layers import UnitLength
from kerasrepr.layers.base import Tensor
from kerasrepr.models import graph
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
    makers = graph.makers(model)
    call = makers.get(id(model.outputs[0]))
    while call and not getattr(call.layer, "weights", None):
        call = makers.get(id(call.inputs[0]))
    if call is None or (is_foreign(call.layer) and not graph.is_graph(call.layer)):
        return None
    layer, x = call.layer, call.inputs[0]
    if graph.is_graph(layer) and (inner := _classified(layer)) is not layer.inputs[0]:
        return None if inner is None else keras.Model(layer.inputs[0], inner, name=layer.name)(x)
    while id(x) in makers and isinstance(makers[id(x)].layer, layers.Dropout):
        x = makers[id(x)].inputs[0]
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
        embed = Runner(self._embedder)

        def fit(views: Iterable[np.ndarray], labels: np.ndarray) -> None:
            sums, done = np.zeros(self._head.kernel.shape[::-1]), 0
            for vectors in embed.batches(views):
                np.add.at(sums, labels[done : done + len(vectors)], vectors)
                done += len(vectors)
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
