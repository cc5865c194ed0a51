"""What `train` is asked to train: an architecture, published weights, someone's own model, or the best."""

import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import keras

from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.models import ARCHITECTURES, as_backbone, get_architecture, is_trained, model_info
from kerasrepr.models.anatomy import contract_of
from kerasrepr.models.describe import image_input
from kerasrepr.models.saved import MODEL_FILE
from kerasrepr.probing.store import hashed
from kerasrepr.records.seen import SeenImages

log = logging.getLogger(__name__)

BEST = "dinov2_small", "lvd142m"
BLEND = "blend"
"""A head that reads all the stages, as a study's `auto` does."""

OWN, OWN_UNTRAINED = "own", "own-untrained"
"""What a run records as the architecture of someone's own model. Its file then counts as the weights."""

NetworkSource: TypeAlias = StrPath | keras.Model | None


@dataclass(frozen=True)
class Network:
    """A run's architecture, weights and head, the name of its default folder, and what it has seen."""

    architecture: str
    weights: str | None
    head: str | None
    title: str
    seen: SeenImages = field(default_factory=SeenImages)
    fingerprint: str | None = None


@contextmanager
def network_of(name: NetworkSource, weights: StrPath | None, head: str | None) -> Iterator[Network]:
    """Read the arguments of `train`. A model in memory has a file while the block lasts."""
    if not (isinstance(name, keras.Model) or str(name).lower().endswith(".keras")):
        yield _named(name, weights, head)
        return
    if weights is not None:
        raise InputError("A Keras model brings its own weights. Leave out --weights.")
    model = as_backbone(name)
    architecture = model_info(model).architecture if contract_of(model) else OWN
    if not is_trained(model):
        log.info(f"{model.name} has never been trained, so it trains from scratch.")
        architecture = OWN_UNTRAINED
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder, MODEL_FILE))
        seen = SeenImages.by(name, model_info(model))
        yield Network(architecture, str(file), head, title_of(name), seen, _fingerprint(model))


def _fingerprint(model: keras.Model) -> str:
    """Hash a model's layers, scaling and weights. An untrained one's differ each time that it is built."""
    first = image_input(model)
    layers = [
        (type(layer).__name__, getattr(layer.output, "shape", None), [x.shape for x in layer.weights])
        for layer in model.layers
    ]
    values = model.get_weights() if is_trained(model) else []
    return hashed(layers, first.mean, first.std, first.bgr, *values)[:12]


def title_of(name: NetworkSource) -> str:
    if isinstance(name, keras.Model):
        return "".join(letter if letter.isalnum() else "_" for letter in name.name)
    return BEST[0] if name is None else Path(name).name.lower().removesuffix(".keras")


def _named(name: NetworkSource, weights: StrPath | None, head: str | None) -> Network:
    if name is None:
        if weights is not None:
            raise InputError(
                "--weights needs the name of their architecture, as in: train resnet18 --weights"
            )
        return Network(*BEST, head or BLEND, BEST[0])
    if not isinstance(name, str):
        raise InputError(f"Give an architecture's name, a .keras file or a Keras model, not {name!r:.80}.")
    architecture, _, tag = name.lower().partition(".")
    if architecture not in ARCHITECTURES and Path(name).is_dir():
        raise InputError(f"{name} is a folder. Give images as --data, or an earlier run as --weights.")
    architecture = get_architecture(architecture).name
    if tag and weights is not None:
        raise InputError(f"{name} already names its weights. Leave out --weights, or give {architecture}.")
    return Network(architecture, tag or (None if weights is None else str(weights)), head, architecture)


def rounded_up(side: int, architecture: str) -> int:
    """Return the nearest side that an architecture takes, if its patches must divide the image."""
    multiple = get_architecture(architecture).side_multiple()
    return multiple * math.ceil(side / multiple)
