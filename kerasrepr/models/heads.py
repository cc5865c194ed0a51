"""Classifiers that fit on any family's last feature map."""

import keras
from keras import layers

from kerasrepr.errors import InputError
from kerasrepr.layers import DynamicAttentionPooling
from kerasrepr.layers.base import Tensor

HEADS = ("own", "gap", "gmp", "gap+gmp", "dap")
CLASSIFIERS = ("predictions", "dap")
HIDDEN = ("projection", "projection_bn", "prototypes")
"""With `CLASSIFIERS`, the layers with weights in these heads and in the embeddings of `smalldata`."""

POOLINGS = {"avg": layers.GlobalAveragePooling2D, "max": layers.GlobalMaxPooling2D}


def classify(x: Tensor, classes: int, activation: str | None, name: str) -> Tensor:
    """Add the last dense layer. It starts near zero, and stays float32 under any precision."""
    start = keras.initializers.RandomNormal(stddev=0.01)
    return layers.Dense(classes, activation, kernel_initializer=start, dtype="float32", name=name)(x)


def pooled_head(x: Tensor, head: str, classes: int, activation: str | None) -> Tensor:
    """Classify a feature map by global average or max pooling, both side by side, or DAP."""
    if head == "dap":
        if activation != "softmax":
            raise InputError("The DAP head fuses probabilities, so classifier_activation must be 'softmax'.")
        return DynamicAttentionPooling(classes, name="dap")(x)
    pooled = [POOLINGS[{"gap": "avg", "gmp": "max"}[part]](name=part)(x) for part in head.split("+")]
    x = layers.Concatenate(name="pooled")(pooled) if len(pooled) > 1 else pooled[0]
    return classify(x, classes, activation, "predictions")


def flatten(x: Tensor, name: str = "flatten") -> Tensor:
    """Flatten a feature map for a dense layer."""
    if None in x.shape[1:]:
        raise InputError("This family's own top needs a fixed input size. Give one, or use head='gap'.")
    return layers.Flatten(name=name)(x)
