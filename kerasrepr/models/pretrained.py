"""Trained weights from any source, and copying them into a model by layer name."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np

from kerasrepr import imagenet
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.info import ModelInfo
from kerasrepr.layers import Perturbation
from kerasrepr.layers.multihead import all_layers
from kerasrepr.listing import LISTINGS
from kerasrepr.models.contract import CONTRACTS, Contract
from kerasrepr.models.describe import image_input
from kerasrepr.models.saved import MODEL_FILE, read_saved
from kerasrepr.weights.catalogue import CATALOGUE, Normalization, Published, find_published, published_for
from kerasrepr.weights.convert import Stored, Tensors
from kerasrepr.weights.download import download
from kerasrepr.weights.formats import SUFFIXES, read_tensors
from kerasrepr.weights.unlisted import preprocessing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pretrained:
    """Trained weights, and what a model needs to use them.

    Attributes:
        name: The tag or path, for messages.
        info: The resize rule, class names and builder options that the weights were trained with.
        normalization: How their pixels were scaled.
        tensors: The values.
        classes: The number of outputs, if a classifier is among them.
        channels: Of their input.
        new_top: Start the classifier afresh, and any other layer of the top that does not fit.
        fresh: More layers to start afresh. A name also covers the layers `name_*`.
    """

    name: str
    info: ModelInfo
    normalization: Normalization
    tensors: Tensors
    classes: int | None
    channels: int = 3
    new_top: bool = False
    fresh: tuple[str, ...] = ()

    @property
    def contract(self) -> Contract:
        return CONTRACTS[self.info.architecture]

    def is_new(self, layer: keras.Layer) -> bool:
        """Return whether a layer starts from random values."""
        if any(covers(name, layer) for name in self.fresh):
            return True
        if not (self.new_top and self.contract.in_head(layer.name)):
            return False
        return self.contract.classifies(layer.name) or self._mismatch(layer) is not None

    def load_into(self, model: keras.Model) -> None:
        """Give each layer its trained values, or random ones if it is new."""
        weighted = [layer for layer in model.layers if layer.weights]
        kept = [layer for layer in weighted if not self.is_new(layer)]
        names = {layer.name for layer in weighted}
        problems = [problem for layer in kept if (problem := self._mismatch(layer))] + [
            f"the model has no place for the tensor {stored.name}"
            for (layer, _), stored in self.tensors.items()
            if layer not in names and not self.contract.in_head(layer)
        ]
        if problems:
            raise InputError(f"{self.name} does not fit this {self.info.architecture}: {problems[0]}.")
        for layer in weighted:
            if layer in kept:
                for variable in layer.weights:
                    value = _contiguous(self.tensors[layer.name, variable.name].value)
                    variable.assign(value.reshape(variable.shape))
            elif isinstance(getattr(layer, "kernel_initializer", None), keras.initializers.Zeros):
                dense = isinstance(layer, keras.layers.Dense)
                start = (
                    keras.initializers.RandomNormal(stddev=0.01) if dense else keras.initializers.HeNormal()
                )
                layer.kernel.assign(start(layer.kernel.shape))

    def _mismatch(self, layer: keras.Layer) -> str | None:
        for variable in layer.weights:
            if (stored := self.tensors.get((layer.name, variable.name))) is None:
                return f"it has no tensor for {layer.name}/{variable.name}"
            shape = stored.value.shape
            if len(shape) == 4 and variable.ndim == 2:
                shape = math.prod(shape[:3]), shape[3]
            if shape != tuple(variable.shape):
                flattens = layer.name in self.contract.hidden and variable.ndim == 2
                resized = ". That layer needs the trained input size" * flattens
                return (
                    f"the tensor {stored.name} is {shape}, and {layer.name} needs {variable.shape}{resized}"
                )
        return None


def covers(name: str, layer: keras.Layer) -> bool:
    """Return whether `name` is this layer's, or that of its block or stage."""
    return bool(layer.name == name or layer.name.startswith(f"{name}_"))


def _contiguous(view: np.ndarray) -> np.ndarray:
    """Copy a transposed view in strips, which stay in the processor's cache."""
    copy = np.empty(view.shape, "float32")
    for start in range(0, view.shape[-1], 32):
        copy[..., start : start + 32] = view[..., start : start + 32]
    return copy


def open_weights(architecture: str, weights: StrPath) -> Pretrained:
    """Read a tag, `architecture.tag`, another framework's file, a `.keras` file or a run folder."""
    path = Path(weights).expanduser()
    entries = published_for(architecture)
    if not (path / MODEL_FILE).is_file() and (entry := find_published(architecture, str(weights))):
        return _imported(download(entry), architecture, entry, entry.name)
    if other := CATALOGUE.get(str(weights).lower()):
        raise InputError(f"The weights {other.name} are for {other.architecture}, not {architecture}.")
    if not path.exists():
        tags = ", ".join(entry.tag for entry in entries) or "none; `kerasrepr models` shows which have some"
        raise InputError(
            f"{weights} is neither a file nor a tag. Published weights of {architecture}: {tags}."
        )
    if path.is_dir() or path.suffix == ".keras":
        return _saved(path, architecture)
    imports = CONTRACTS[architecture].convert is not None
    if path.suffix.lower() not in SUFFIXES or not imports:
        kinds = ", ".join([".keras", *SUFFIXES] if imports else [".keras"])
        raise InputError(f"Cannot read {path} into {architecture}, which takes a run folder or {kinds}.")
    if not entries:
        return _imported(path, architecture, None, str(path))
    usual = (
        find_published(architecture, "tv_in1k") if path.suffix == ".pth" else None
    )  # torchvision's own files
    entry = next((entry for entry in entries if entry.tag in str(path)), usual or entries[0])
    logger.info("%s does not record its preprocessing or classes; using those of %s.", path, entry.name)
    return _imported(path, architecture, entry, str(path))


def _imported(path: Path, architecture: str, entry: Published | None, name: str) -> Pretrained:
    contract, named = CONTRACTS[architecture], read_tensors(path, architecture)
    assert contract.convert is not None
    try:
        tensors = contract.convert(named)
        options = {"small": False, "head": "own", **contract.read_options(tensors)}
    except InputError as error:
        raise InputError(f"Cannot use {name}: {error}.") from None
    outputs = (stored.value.shape[-1] for (layer, _), stored in tensors.items() if contract.classifies(layer))
    classes, side = next(outputs, None), options.pop("side", LISTINGS[architecture].size)
    rule, normalization = (entry.rule, entry.normalization) if entry else preprocessing(path, side)
    options |= dict(entry.options if entry else ())
    info = ModelInfo(rule, architecture, options=tuple(options.items()))
    if classes == len(imagenet.SYNSETS):
        info = replace(info, class_names=imagenet.NAMES, synsets=imagenet.SYNSETS, pretrained_on="imagenet")
    elif entry:
        info = replace(info, pretrained_on=entry.trained_on)
    return Pretrained(name, info, normalization, tensors, classes)


def _saved(path: Path, architecture: str) -> Pretrained:
    model = read_saved(path)
    if (held := image_input(model).info.architecture) != architecture:
        raise InputError(f"{path} holds {held or 'another network'}, not {architecture}.")
    return from_model(model, str(path))


def from_model(model: keras.Model, name: str) -> Pretrained:
    """Return the weights of a model that one of the builders made."""
    first = image_input(model)
    layers = [layer for layer in all_layers(model) if not isinstance(layer, Perturbation)]
    if len(layers) < len(list(all_layers(model))):
        logger.warning("Taking the weights of %s without its perturbation, which load_model keeps.", name)
    tensors = {
        (layer.name, variable.name): Stored(f"{layer.name}/{variable.name}", variable.numpy())
        for layer in layers
        for variable in layer.weights
    }
    normalization = Normalization(tuple(first.mean), tuple(first.std), first.bgr)
    classifies = any(CONTRACTS[first.info.architecture].classifies(layer) for layer, _ in tensors)
    classes = model.outputs[0].shape[-1] if classifies else None
    return Pretrained(name, first.info, normalization, tensors, classes, model.inputs[0].shape[-1])
