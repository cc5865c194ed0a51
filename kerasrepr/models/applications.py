"""Recognising the networks of `keras.applications`, and the pixels that their weights expect."""

import re
from typing import NamedTuple

import keras
from keras import layers

from kerasrepr.layers import ImageInput
from kerasrepr.layers.multihead import all_layers
from kerasrepr.models import graph
from kerasrepr.models.copying import is_augmentation
from kerasrepr.weights.catalogue import Normalization

RAW = Normalization((0.0,), (1.0,))
_CAFFE = Normalization((123.68, 116.779, 103.939), (1.0,), bgr=True)
_SIGNED = Normalization((127.5,), (127.5,))


class Application(NamedTuple):
    """A family, what its `preprocess_input` does, and patterns for layer names that only it has."""

    name: str
    normalization: Normalization
    marks: tuple[str, ...]


# A model's own name is lost under `keras.Model(base.input, ...)`, and its layers' names are not.
_APPLICATIONS = (
    Application("VGG", _CAFFE, ("block1_conv2", "block1_pool", "block3_conv3")),
    Application("ResNet", _CAFFE, ("conv1_conv", "conv2_block1_0_bn", "conv2_block1_add")),
    Application("ResNetV2", _SIGNED, ("conv1_conv", "conv2_block1_preact_bn")),
    Application("DenseNet", Normalization(), ("conv1_conv", "conv2_block1_concat")),
    Application("Xception", _SIGNED, ("block1_conv1_act", "block2_sepconv1")),
    Application("InceptionV3", _SIGNED, ("mixed0", "mixed1")),
    Application("InceptionResNetV2", _SIGNED, ("mixed_5b", "block35_1_mixed")),
    Application("NASNet", _SIGNED, ("stem_conv1", "stem_bn1")),
    Application("MobileNet", _SIGNED, ("conv_dw_1", "conv_pw_1_relu")),
    Application("MobileNetV2", _SIGNED, ("bn_Conv1", "expanded_conv_depthwise")),
    Application("MobileNetV3", _SIGNED, ("conv_bn", "expanded_conv_depthwise_bn")),
    Application("ConvNeXt", Normalization(), (".+_stem_layernorm", ".+_stage_0_block_0_depthwise_conv")),
    Application("EfficientNet", _SIGNED, ("stem_conv", "stem_activation", "block1a_project_conv")),
)

_KEEP_VALUES = (layers.ZeroPadding2D, layers.Resizing, layers.CenterCrop, layers.Identity, ImageInput)


def recognise(model: keras.Model) -> Application | None:
    """Return the family of `keras.applications` that a model is, or is built on."""
    names = [layer.name for layer in all_layers(model)]
    for application in _APPLICATIONS:
        if all(any(re.fullmatch(mark, name) for name in names) for mark in application.marks):
            return application
    return None


def scales_pixels(model: keras.Model) -> bool:
    """Return whether a flat model does anything to the pixels' values before its first kernel."""
    for call in graph.calls(model):
        kind = type(call.layer).__name__
        if isinstance(call.layer, layers.Conv2D | layers.SeparableConv2D | layers.Dense | layers.Flatten):
            return False
        if not (
            isinstance(call.layer, _KEEP_VALUES) or is_augmentation(call.layer) or kind == "RGBToGrayscale"
        ):
            return True
    return False
