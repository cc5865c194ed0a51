"""The arguments that all builders share, written once."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras

from kerasrepr.data.resize import SMALL_BELOW
from kerasrepr.data.resize import default_rule as default_rule
from kerasrepr.errors import InputError, unknown
from kerasrepr.files import StrPath
from kerasrepr.info import ModelInfo
from kerasrepr.layers import ImageInput
from kerasrepr.layers.base import Tensor
from kerasrepr.listing import LISTINGS
from kerasrepr.models import graph
from kerasrepr.models.contract import CONTRACTS, Contract
from kerasrepr.models.graph import assemble
from kerasrepr.models.heads import HEADS, POOLINGS, classify, pooled_head
from kerasrepr.models.pretrained import Pretrained, open_weights
from kerasrepr.weights.catalogue import Normalization

INITS = ("he", "paper", "zeros")

_FREE_OPTIONS = ("head", "dropout", "auxiliaries")
"""Trained weights mean the same whatever these are."""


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
        headless: The weights have no classifier and none was asked for, so a family may end before it.
    """

    small: bool
    own_top: bool
    classes: int
    activation: str | None
    init: str
    headless: bool = False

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
        name: As the command line spells it, and its key in `kerasrepr.listing.LISTINGS`.
        network: Takes the normalised images, a `Plan` and any options, and returns the output.
        contract: The family's stages, head and checkpoint names.
        smallest: The shortest side that the published form takes. A small-image form takes any.
        unscaled: The paper's pixels were centred but not scaled, and its initialisation relies on that.
        options: The options that make this variant of the family.
    """

    name: str
    network: Callable[..., Tensor] = field(repr=False)
    contract: Contract = field(repr=False)
    smallest: int = field(default=1, repr=False)
    unscaled: bool = field(default=False, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        CONTRACTS[self.name] = self.contract

    @property
    def stages(self) -> tuple[str, ...]:
        """The layers whose features are worth transferring, earliest first."""
        return self.contract.stages

    @property
    def family(self) -> str:
        """Chooses the `paper` recipe."""
        return LISTINGS[self.name].family

    @property
    def size(self) -> int:
        """The side of the published input."""
        return LISTINGS[self.name].size

    def side_multiple(self, weights: StrPath | Pretrained | None = None) -> int:
        """Return the number that an input's sides must be multiples of: a transformer's patch, or 1."""
        if "patch" not in self.options:
            return 1
        trained = self._source(weights, None, None).info.options if weights else ()
        return int({**self.options, **dict(trained)}["patch"])

    def __call__(
        self,
        include_top: bool = True,
        weights: StrPath | Pretrained | None = None,
        input_tensor: Tensor = None,
        input_shape: tuple[int | None, int | None, int] | None = None,
        pooling: str | None = None,
        classes: int | None = None,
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
            weights: None, a tag of published weights ("imagenet" for the default), a weights file or a
                run folder. With other `classes` or another `head` than theirs, the classifier is new.
            input_tensor: A Keras tensor to build on. A second model on the same tensor starts its
                layers' names with its own.
            input_shape: (height, width, channels). By default the published or trained size.
            pooling: Without a top: None for the last feature map, "avg" or "max".
            classes: The number of outputs. By default that of the weights, or of the paper.
            classifier_activation: "softmax", or None for logits.
            name: The model's name. By default unique in the process.
            head: "gap", "gmp", "gap+gmp" or "dap", in place of the family's "own" classifier.
            small: Force the small-image form on or off. By default it is used below 128 pixels;
                weights keep the form that they were trained in.
            init: "he", or "paper" for the published initialisation.
            **options: The family's own, such as `dropout` or a ResNet's `shortcut`.
        """
        _check(head, pooling, init, classes)
        variables_only = str(weights).endswith(".weights.h5")
        source = None if weights is None or variables_only else self._source(weights, classes, head)
        usual = (*source.info.rule.crop, source.channels) if source else (self.size, self.size, 3)
        images = _images(input_tensor, input_shape or usual)
        height, width = images.shape[1] or usual[0], images.shape[2] or usual[1]

        asked = {key: value for key, value in {"small": small, "head": head}.items() if value is not None}
        chosen = self._options({**asked, **options}, source, small=min(height, width) < SMALL_BELOW)
        info = _info(self.name, height, width, source, include_top)
        info = replace(info, logits=classifier_activation in (None, "linear"), options=tuple(chosen.items()))
        head = chosen.pop("head")
        chosen.pop("stages", None)  # those that `as_backbone` was given
        plan = Plan(
            small=chosen.pop("small"),
            own_top=include_top and head == "own",
            classes=classes or (source and source.classes) or LISTINGS[self.name].classes,
            activation=classifier_activation,
            init=init if weights is None else "zeros",
            headless=source is not None and source.classes is None and classes is None,
        )
        if not plan.small and min(height, width) < self.smallest:
            raise InputError(
                f"The published form of {self.name} needs images of at least {self.smallest} pixels a side, "
                f"and these are {height}x{width}. Use a larger size."
            )

        scaling = source.normalization if source else self._normalization(images.shape[-1], init)
        shared = _feeds_a_model(images)
        x = first = ImageInput(info, scaling.mean, scaling.std, scaling.bgr, name="input")(images)
        x = self.network(x, plan, **chosen)
        if include_top and not plan.own_top:
            x = pooled_head(x, str(head), plan.classes, classifier_activation)
        elif not include_top and pooling:
            x = POOLINGS[pooling](name=f"{pooling}_pool")(x)

        name = name or _unique(self.name)
        own = assemble(images, x, name) if input_tensor is None else keras.Model(first, x)
        if source:
            source.load_into(own)
        elif variables_only:
            _load_variables(own, Path(str(weights)))
        if input_tensor is None:
            return own
        if shared:
            for layer in (graph.maker(first), *own.layers):
                layer.name = f"{name}_{layer.name}"
        inputs = keras.utils.get_source_inputs(images)
        return assemble(inputs[0] if len(inputs) == 1 else inputs, x, name)

    def _source(self, weights: StrPath | Pretrained, classes: int | None, head: str | None) -> Pretrained:
        source = weights if isinstance(weights, Pretrained) else open_weights(self.name, weights)
        other = classes not in (None, source.classes) or head not in (
            None,
            dict(source.info.options).get("head"),
        )
        return replace(source, new_top=True) if other else source

    def _options(self, asked: dict[str, Any], source: Pretrained | None, small: bool) -> dict[str, Any]:
        """Return every option's value: as asked, else as the weights were trained, else the default."""
        parameters = list(inspect.signature(self.network).parameters.values())[2:]
        defaults = {"small": small, "head": "own", **{each.name: each.default for each in parameters}}
        trained = dict(source.info.options) if source else {}
        for key, value in asked.items():
            if key not in defaults:
                raise unknown(f"option of {self.name}", key, defaults)
            if source and key not in _FREE_OPTIONS and trained.get(key, value) != value:
                raise InputError(f"{source.name} was trained with {key}={trained[key]!r}, not {value!r}.")
        return {**defaults, **self.options, **trained, **asked}

    def _normalization(self, channels: int, init: str) -> Normalization:
        scaling = Normalization() if channels == 3 else Normalization((114.5,), (57.6,))
        return replace(scaling, std=(1.0,)) if self.unscaled and init == "paper" else scaling


def _check(head: str | None, pooling: str | None, init: str, classes: int | None) -> None:
    for kind, value, choices in (
        ("head", head, HEADS),
        ("pooling", pooling, POOLINGS),
        ("init", init, INITS),
    ):
        if value is not None and value not in choices:
            raise unknown(kind, value, choices)
    if classes is not None and classes < 1:
        raise InputError(f"A classifier needs at least one class, not {classes}.")


def _images(input_tensor: Tensor, shape: tuple[int | None, ...]) -> Tensor:
    if keras.config.image_data_format() != "channels_last":
        raise InputError("These models take channels last. Call keras.config.set_image_data_format first.")
    if input_tensor is None:
        input_tensor = keras.Input(shape, name="images")
    elif not keras.backend.is_keras_tensor(input_tensor):
        raise InputError("input_tensor must be a Keras tensor, such as the result of keras.Input.")
    shape = input_tensor.shape[1:]
    if len(shape) != 3 or shape[-1] is None or 0 in shape:
        raise InputError(f"The input's shape must be (height, width, channels), not {shape}.")
    return input_tensor


def _info(architecture: str, height: int, width: int, source: Pretrained | None, top: bool) -> ModelInfo:
    if source is None:
        return ModelInfo(default_rule(height, width), architecture)
    info, rule = source.info, source.info.rule
    if rule.crop != (height, width):  # cut off the same share of each image
        resize = round(rule.resize * height / rule.crop[0]) if rule.resize and height == width else None
        info = replace(info, rule=replace(rule, crop=(height, width), resize=resize))
    return info if top and not source.new_top else replace(info, class_names=(), synsets=(), threshold=None)


def _load_variables(model: keras.Model, path: Path) -> None:
    try:
        model.load_weights(path)
    except (ValueError, OSError) as error:
        raise InputError(
            f"Cannot load {path}: it is missing, damaged, or from a model built with other arguments."
        ) from error


def _feeds_a_model(images: Tensor) -> bool:
    return any(isinstance(layer, ImageInput) for layer in graph.consumers(images))


def _unique(name: str) -> str:
    count = keras.backend.get_uid(name)
    return name if count == 1 else f"{name}_{count}"
