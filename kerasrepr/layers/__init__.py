"""Layers that Keras lacks or runs slowly. All work on every backend, with channels last."""

from kerasrepr.layers.attention import DynamicAttentionPooling
from kerasrepr.layers.convolution import GroupedConv2D
from kerasrepr.layers.dropout import ReplicaDropout
from kerasrepr.layers.image_input import ImageInput
from kerasrepr.layers.multihead import AuxiliaryHeads, Classifier, every_head
from kerasrepr.layers.normalization import FusedBatchNormalization, LocalResponseNormalization
from kerasrepr.layers.shortcut import PaddedShortcut

__all__ = [
    "AuxiliaryHeads",
    "Classifier",
    "DynamicAttentionPooling",
    "FusedBatchNormalization",
    "GroupedConv2D",
    "ImageInput",
    "LocalResponseNormalization",
    "PaddedShortcut",
    "ReplicaDropout",
    "every_head",
]
