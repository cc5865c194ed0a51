"""Looking into single channels of a pretrained network: what they answer to, and what they lead to."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from scipy import ndimage

from kerasrepr import imagenet, progress
from kerasrepr.data import ImageSet
from kerasrepr.explanation.results import Example
from kerasrepr.inference import Runner
from kerasrepr.inference.views import center_views, whole_image
from kerasrepr.layers import PatchTokens
from kerasrepr.layers.base import Shape
from kerasrepr.models import anatomy, graph, model_info
from kerasrepr.models.inference import for_inference, forward

SEARCHED_IMAGES = 2000
"""Of a larger reference set, this many are searched, evenly spaced."""

SYNTHETIC_SIDE = 96
ASCENT_STEPS = 24


class Channels:
    """Some channels, or dense units, of one layer of a backbone or of a study's model."""

    def __init__(self, backbone: keras.Model, layer: str, indices: Iterable[int]) -> None:
        self.info, self.layer = whole_image(model_info(backbone)), layer
        self.indices = list(map(int, indices))
        self._backbone = backbone
        self._body = for_inference(graph.upright(graph.cut(backbone, layer)))
        self._run = Runner(self._body)

    def responses(self, pictures: np.ndarray) -> np.ndarray:
        """Return the activation maps of a batch, (channels, pictures, rows, columns). A unit's is 1x1."""
        maps = np.moveaxis(self._run(pictures)[..., self.indices], -1, 0)
        return maps if maps.ndim == 4 else maps[..., None, None]

    def examples(self, images: ImageSet, rows: np.ndarray) -> list[tuple[Example, ...]]:
        """Return each channel's response to its own images. `rows` is (channels, examples)."""
        needed, places = np.unique(rows, return_inverse=True)
        pictures = np.stack(list(self.views(images, needed)))
        paths, labels = images.paths[needed], [images.class_names[label] for label in images.labels[needed]]
        return [
            tuple(Example(paths[at], labels[at], pictures[at], maps[at]) for at in own)
            for maps, own in zip(self.responses(pictures), places, strict=True)
        ]

    def strongest(self, images: ImageSet, count: int) -> list[tuple[Example, ...]]:
        """Return for each channel the images in which it peaks highest."""
        rows = np.linspace(0, len(images) - 1, min(len(images), SEARCHED_IMAGES)).round().astype(int)
        pictures = progress.track(self.views(images, rows), "Searching the reference", len(rows))
        maps = (batch[..., self.indices] for batch in self._run.batches(pictures))
        peaks = np.concatenate([each.max(axis=(1, 2)) if each.ndim == 4 else each for each in maps])
        words = dict(zip(imagenet.SYNSETS, imagenet.NAMES, strict=True))
        named = replace(images, class_names=tuple(words.get(name, name) for name in images.class_names))
        return self.examples(named, rows[np.argsort(-peaks.T)[:, :count]])

    def views(self, images: ImageSet, rows: Iterable[int]) -> Iterable[np.ndarray]:
        return center_views(images.image, rows, self.info.rule)

    def ties(self, pictures: np.ndarray, count: int = 4) -> list[tuple[str, ...]]:
        """Return for each channel the backbone's classes that gain most when it is raised on `pictures`.

        There are none without a classifier, or where some path to it goes around this layer.
        """
        narrows = [call.layer.name for call in anatomy.trunk(self._backbone)]
        if anatomy.classifier_layer(self._backbone) is None or self.layer not in narrows:
            return [()] * len(self.indices)
        activations = self._run(pictures)
        raised = np.stack([activations] * (1 + len(self.indices)))
        for copy, index in zip(raised[1:], self.indices, strict=True):
            copy[..., index] += 2 * np.sqrt(np.mean(activations**2))
        tail = keras.Function(self._backbone.get_layer(self.layer).output, self._backbone.outputs[0])
        outputs = ops.convert_to_numpy(tail(raised.reshape(-1, *activations.shape[1:])))
        logits = outputs if self.info.logits else np.log(outputs + 1e-37)
        before, *after = logits.reshape(len(raised), len(pictures), -1).mean(axis=1)
        names = self.info.class_names or tuple(map(str, range(len(before))))
        return [tuple(names[index] for index in np.argsort(before - each)[:count]) for each in after]

    def preferred_inputs(self) -> list[np.ndarray | None]:
        """Make a picture that excites each channel, by regularised gradient ascent (Yosinski et al., 2015).

        Dense units and transformers get None: they need the network's full input size, which takes too long.
        """
        if len(self._body.outputs[0].shape) != 4 or graph.has_layer(self._body, PatchTokens):
            return [None] * len(self.indices)
        side = min(SYNTHETIC_SIDE, *self.info.rule.crop)
        images = keras.Input((side, side, 3))
        body = _before_relu(self._body, images.shape)
        own = ops.one_hot(self.indices, body.output.shape[-1])[:, None, None]
        slope = ops.grad(lambda x: ops.cast(body(x, training=False), "float32") * own)
        uphill = forward(keras.Model(images, layers.Lambda(slope, images.shape[1:])(images)))
        rng = np.random.default_rng(0)
        offsets = _smooth(rng.normal(0, 250, (len(self.indices), side, side, 3)), 2)
        for step in range(ASCENT_STEPS):
            shift = rng.integers(-8, 9, 2)  # keeps the pattern from locking to the network's strides
            gradient = np.roll(uphill(_as_pictures(np.roll(offsets, shift, (1, 2)))), -shift, (1, 2))
            gradient = _smooth(gradient, 1.5 - 0.75 * step / ASCENT_STEPS)
            gradient += 2 * gradient.mean(axis=-1, keepdims=True)  # photographs vary most in brightness
            gradient /= gradient.std(axis=(1, 2, 3), keepdims=True) + 1e-20
            offsets = np.clip(0.95 * offsets + 12 * gradient, -128, 127)
        return list(_as_pictures(offsets))


def _before_relu(body: keras.Model, shape: Shape) -> keras.Model:
    """Rebuild `body` for this input without its last ReLU, through which a silent channel has no gradient."""
    rectifiers = [
        layer for layer in body.layers if getattr(layer, "activation", None) is keras.activations.relu
    ]

    def step(call: graph.Call, *arguments: Any, **keywords: Any) -> Any:
        layer = call.layer
        if layer in rectifiers[-1:]:
            layer = type(layer).from_config({**layer.get_config(), "activation": "linear"})
            layer.build(call.inputs[0].shape)
            layer.set_weights(call.layer.get_weights())
        return layer(*arguments, **keywords)

    return graph.rebuilt(body, step, [shape])


def _smooth(batch: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(batch, sigma, axes=(1, 2))


def _as_pictures(offsets: np.ndarray) -> np.ndarray:
    return np.clip(128 + offsets, 0, 255).round().astype(np.uint8)
