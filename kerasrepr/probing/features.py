"""Transferred features: every layer from one pass through the network, cached by content."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from kerasrepr import progress
from kerasrepr.caches import ArrayCache
from kerasrepr.data.decode import REVISION
from kerasrepr.data.imageset import digest, read_file
from kerasrepr.errors import InputError, unknown
from kerasrepr.files import StrPath
from kerasrepr.inference import Runner
from kerasrepr.inference.reading import Picture, pixels_of
from kerasrepr.inference.views import center_views, whole_image
from kerasrepr.info import PixelRange, ResizeRule
from kerasrepr.models import as_backbone, model_info, stages
from kerasrepr.models.describe import image_input
from kerasrepr.models.inference import for_inference
from kerasrepr.probing.model import stage_outputs
from kerasrepr.probing.pooling import pooled, tapped, token_blocks
from kerasrepr.probing.store import Arrays, hashed

DEFAULT_CNN = "resnet18.a1_in1k"


class Extractor:
    """Computes a backbone's features in float32, the arithmetic of the saved and the exported model.

    Args:
        backbone: A network with its weights, whose `stages` are known.
        turns: Also average over the eight flips and turns, at eight times the cost. Only for square inputs.
        rule: Of the images that it is given, if they are larger than its own input.

    Attributes:
        layers: The stages, earliest first.
        parts: What the blend takes as layers: the stages, and then a transformer's class tokens.
        widths: Each part's number of features.
        key: A hash of all that the features depend on, but for the image.
    """

    def __init__(self, backbone: keras.Model, turns: bool = False, rule: ResizeRule | None = None) -> None:
        own = whole_image(model_info(backbone))
        self.backbone, self.layers, self.info = (
            backbone,
            stages(backbone),
            replace(own, rule=rule or own.rule),
        )
        self.turns = turns and len(set(self.info.rule.crop)) == 1
        self.is_transformer = bool(token_blocks(backbone))
        self._images, self._outputs = stage_outputs(backbone, self.info, self.turns)
        parts = pooled(backbone, dict(zip(tapped(backbone), self._outputs, strict=True)))
        self.parts, self._pooled = tuple(parts), list(parts.values())
        self.widths = tuple(x.shape[-1] for x in self._pooled)
        # A map that the network itself flattens, such as pool5, is also kept whole, as in the chapter.
        steps = zip(self.layers[:-1], self._outputs, self._outputs[1:], strict=False)
        self._flat = {name: x for name, x, following in steps if x.ndim > following.ndim}

        first = image_input(backbone)
        layout: list[Any] = [
            (type(each).__name__, getattr(each, "strides", None)) for each in backbone.layers
        ]
        if self.is_transformer or not own.architecture:  # whose kinds of layer leave much open
            layout += [self.widths, *map(_settings, backbone.layers)]
        if own.rule.crop != self.info.rule.crop:
            layout.append(own.rule.crop)
        self.key = hashed(
            self.layers, self.info.rule, layout, first.mean, first.std, first.bgr, *backbone.get_weights()
        )

    @cached_property
    def run(self) -> Runner:
        joined = keras.layers.Concatenate(name="moments")(self._pooled)
        network = keras.Model(self._images, {"upright": joined, **self._flat})
        return Runner(for_inference(network, "float32"))

    def extract(
        self,
        keys: Sequence[str] | np.ndarray,
        read: Callable[[int], np.ndarray],
        pixel_range: PixelRange | None = None,
    ) -> Arrays:
        """Return the features of the images with these content hashes. `read(index)` gives one as RGB.

        `pixel_range` is the one by which it reads them.
        """
        cache = ArrayCache("features", self.info.architecture, self.key, self.turns, REVISION, pixel_range)
        found = Table(len(keys))
        missing = [index for index, key in enumerate(keys) if not found.fill(index, cache.get(key))]
        views = center_views(read, missing, self.info.rule)
        title = f"Features of {self.info.architecture or 'the backbone'}"
        batches = self.run.batches(progress.track(views, title, len(missing))) if missing else ()
        each = (
            dict(zip(batch, rows, strict=True))
            for batch in batches
            for rows in zip(*batch.values(), strict=True)
        )
        for index, outputs in zip(missing, each, strict=True):
            features = {name: (row[0] if self.turns else row).ravel() for name, row in outputs.items()}
            if self.turns:
                features["turned"] = outputs["upright"].mean(axis=0)
            cache.put(keys[index], features)
            found.fill(index, features)
        return found.arrays

    def layer(self, features: Arrays, name: str) -> np.ndarray:
        """Return one stage of upright images: a map's means, or all of it if the network flattens it."""
        if name in self._flat:
            return features[name]
        index = self.layers.index(name)
        return features["upright"][:, sum(self.widths[:index]) :][:, : self._outputs[index].shape[-1]]

    def poolings(self, features: Arrays) -> np.ndarray:
        """Return what `LayerBlend` takes: all stages of the upright image, then averaged over its turns."""
        return np.hstack([features["upright"], features["turned"]]) if self.turns else features["upright"]


def _settings(layer: keras.Layer) -> dict[str, Any]:
    """Return the plain values of a layer's config. Its name varies from one process to the next."""
    plain = (str, int, float, list, tuple)
    return {
        key: value for key, value in layer.get_config().items() if key != "name" and isinstance(value, plain)
    }


class Table:
    """Gathers one named set of vectors per image into arrays with a row per image."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.arrays: Arrays = {}

    def fill(self, row: int, vectors: Arrays | None) -> bool:
        """Set a row, and say whether there was anything to set."""
        for name, vector in (vectors or {}).items():
            if name not in self.arrays:
                self.arrays[name] = np.empty((self.rows, vector.size), np.float32)
            self.arrays[name][row] = vector
        return bool(vectors)


class TransferFeatures(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from image files or uint8 RGB arrays to a pretrained network's features.

    It learns nothing from the data, and caches by content, so it costs little inside cross-validation.

    Args:
        backbone: Published weights, a run folder, a `.keras` file or a model.
        layer: One stage, as the chapter uses it. By default all of them, pooled for `LayerBlend`.
        turns: Without `layer`, add the average over flips and turns as a second pooling.

    Attributes:
        widths_, poolings_: The arguments for `LayerBlend`.
    """

    def __init__(
        self,
        backbone: StrPath | keras.Model = DEFAULT_CNN,
        layer: str | None = None,
        turns: bool = False,
    ) -> None:
        self.backbone = backbone
        self.layer = layer
        self.turns = turns

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self.extractor_ = Extractor(as_backbone(self.backbone), self.turns and self.layer is None)
        if self.layer is not None and self.layer not in self.extractor_.layers:
            raise unknown("layer", self.layer, self.extractor_.layers)
        self.widths_, self.poolings_ = self.extractor_.widths, 1 + self.extractor_.turns
        return self

    def transform(self, X: Iterable[Picture]) -> np.ndarray:
        items = list(X)
        if not items:
            raise InputError("There are no images to transform.")
        keys, pixel_range = list(map(_content, items)), self.extractor_.info.pixel_range
        features = self.extractor_.extract(keys, lambda at: pixels_of(items[at], pixel_range), pixel_range)
        if self.layer is None:
            return self.extractor_.poolings(features)
        return self.extractor_.layer(features, self.layer)


def _content(picture: Picture) -> str:
    if isinstance(picture, np.ndarray):
        return hashed(picture.shape, pixels_of(picture))
    return digest(read_file(str(picture)))
