"""From labelled images to a model, with no training but that of the blend."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.imageset import digest
from kerasrepr.data.parallel import threaded_map
from kerasrepr.models import update_info
from kerasrepr.probing.backbones import DEFAULT_BACKBONES, Backbone, Backbones
from kerasrepr.probing.blend import LayerBlend


@dataclass(frozen=True, eq=False)
class Probe:
    """Frozen backbones under a fitted blend.

    Attributes:
        blend: Its `held_out_` scores each image from a fit without that image's group.
        model: Both as one model. It knows the images that trained the backbones, and not those of the blend.
    """

    backbones: Backbones
    blend: LayerBlend
    model: keras.Model

    def logits(self, images: ImageSet) -> np.ndarray:
        """Return the balanced logits of other images, through the feature cache."""
        return self.blend.logits(_features(self.backbones, images))


def fit_probe(
    images: ImageSet,
    groups: np.ndarray | None = None,
    backbones: Backbones | Backbone | Sequence[Backbone] = DEFAULT_BACKBONES,
) -> Probe:
    """Fit the study's `auto` to images that include every class. Those of one group are left out together."""
    frozen = backbones if isinstance(backbones, Backbones) else Backbones(backbones)
    blend = frozen.new_blend().fit(_features(frozen, images), images.labels, groups)
    model = frozen.model(blend, {name: name for name in images.class_names})
    update_info(model, pixel_range=images.pixel_range, **frozen.seen().as_info())
    return Probe(frozen, blend, model)


def _features(backbones: Backbones, images: ImageSet) -> np.ndarray:
    keys = list(threaded_map(lambda path: digest(images.read(path)), images.paths))
    return backbones.extract(keys, images.image, images.pixel_range)["auto"]
