"""The arguments that all builders share, written once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import keras

from kerasrepr import imagenet
from kerasrepr.errors import unknown
from kerasrepr.files import StrPath
from kerasrepr.info import ModelInfo, ResizeRule
from kerasrepr.layers import Classifier, ImageInput
from kerasrepr.layers.base import Tensor
from kerasrepr.layers.multihead import MultiHead
from kerasrepr.models.heads import HEADS, POOLINGS, classify, pooled_head
from kerasrepr.weights.catalogue import find_published
from kerasrepr.weights.convert import convert
from kerasrepr.weights.download import download
from kerasrepr.weights.formats import read_tensors

SMALL_BELOW = 128
"""Inputs with a shorter side below this get a family's small-image form."""

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Plan:
    """What a family's network function needs to know.

    Attributes:
        small: Build the small-image form.
        own_top: Add the family's own classifier. Otherwise return the last feature map.
        classes: The number of outputs.
        activation: Of the last layer.
        init: "he" trains well anywhere, "paper" is the published initialisation, and "zeros" is
            quickest when weights are about to be loaded.
    """

    small: bool
    own_top: bool
    classes: int
    activation: str | None
    init: str

    def initializer(self, paper: Any = "he_normal", he: Any = "he_normal") -> Any:
        """Return a layer's initialiser, given the one that its paper uses."""
        return {"he": he, "paper": paper, "zeros": "zeros"}[self.init]

    def classify(self, x: Tensor, name: str) -> Tensor:
        """Add the last dense layer."""
        return classify(x, self.classes, self.activation, name)


@dataclass(frozen=True)
class Architecture:
    """A network, called like a builder of `keras.applications`.

    Attributes:
        name: As the command line spells it.
        family: Chooses the `paper` recipe.
        summary: One line for `kerasrepr models`.
        network: Takes the normalised images, a `Plan` and any options, and returns the output.
        size: The side of the published input.
        options: The options that make this variant of the family.
    """

    name: str
    family: str
    summary: str
    network: Callable[..., Tensor] = field(repr=False)
    stages: tuple[str, ...]
    size: int = 224
    classes: int = 1000
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __call__(
        self,
        include_top: bool = True,
        weights: StrPath | None = None,
        input_tensor: Tensor = None,
        input_shape: tuple[int | None, int | None, int] | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: str | None = "softmax",
        name: str | None = None,
        *,
        head: str | None = None,
        small: bool | None = None,
        init: str = "he",
        **options: Any,
    ) -> keras.Model:
        """Build the model. It takes raw RGB in 0-255, channels last, and normalises inside.

        Args:
            include_top: Whether to add the classifier.
            weights: None, the tag of published weights, or a weights file.
            input_tensor: A Keras tensor to build on.
            input_shape: (height, width, channels). By default the published size.
            pooling: Without a top: None for the last feature map, "avg" or "max".
            classes: The number of outputs.
            classifier_activation: "softmax", or None for logits.
            name: The model's name. By default unique in the process.
            head: "gap", "gmp", "gap+gmp" or "dap", in place of the family's own classifier.
            small: Force the small-image form on or off. By default it is used below 128 pixels.
            init: "he", or "paper" for the published initialisation.
            **options: The family's own, such as a ResNet's `shortcut`.
        """
        if head not in (None, *HEADS):
            raise unknown("head", str(head), HEADS)
        if pooling not in (None, *POOLINGS):
            raise unknown("pooling", str(pooling), POOLINGS)
        entry = None
        if weights is not None:
            entry, small, init = find_published(self.name, str(weights)), False, "zeros"
        if input_tensor is None:
            input_tensor = keras.Input(input_shape or (self.size, self.size, 3), name="images")
        height, width = (side or self.size for side in input_tensor.shape[1:3])
        plan = Plan(
            small=min(height, width) < SMALL_BELOW if small is None else small,
            own_top=include_top and head in (None, "own"),
            classes=classes,
            activation=classifier_activation,
            init=init,
        )
        info = ModelInfo(default_rule(height, width), self.name, logits=classifier_activation is None)
        if entry:
            info = replace(
                info,
                rule=entry.rule,
                class_names=imagenet.NAMES,
                synsets=imagenet.SYNSETS,
                pretrained_on="imagenet",
            )
        colour = input_tensor.shape[-1] == 3
        mean, std = (IMAGENET_MEAN, IMAGENET_STD) if colour else ((114.5,), (57.6,))
        x = ImageInput(info, mean, std, name="input")(input_tensor)
        x = self.network(x, plan, **{**self.options, **options})
        if include_top and not plan.own_top:
            x = pooled_head(x, str(head), classes, classifier_activation)
        elif not include_top and pooling:
            x = POOLINGS[pooling](name=f"{pooling}_pool")(x)
        inputs = keras.utils.get_source_inputs(input_tensor)
        model = assemble(inputs[0] if len(inputs) == 1 else inputs, x, name or _unique(self.name))
        if entry:
            tensors = convert(read_tensors(download(entry)))
            for layer in model.layers:
                for variable in layer.weights:
                    variable.assign(tensors[layer.name][variable.name])
        return model


def default_rule(height: int, width: int) -> ResizeRule:
    """Small images are used whole. Large ones are cropped as 224 or 227 is from 256."""
    if min(height, width) < SMALL_BELOW or height != width:
        return ResizeRule((height, width))
    return ResizeRule((height, width), resize=256 if height == 227 else round(height * 256 / 224))


def assemble(inputs: Tensor, outputs: Tensor, name: str) -> keras.Model:
    """Return a plain `keras.Model`, or a `Classifier` where the last layer has several heads."""
    model = keras.Model(inputs, outputs, name=name)
    return Classifier(inputs, outputs, name=name) if isinstance(model.layers[-1], MultiHead) else model


def _unique(name: str) -> str:
    count = keras.backend.get_uid(name)
    return name if count == 1 else f"{name}_{count}"
