"""The methods that train a whole network on each training fold: fine-tuning, and from scratch."""

import gc
import timeit
from dataclasses import dataclass, replace

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.mirror import mirror_keeps_class
from kerasrepr.errors import InputError
from kerasrepr.evaluation import probabilities
from kerasrepr.files import StrPath
from kerasrepr.info import ModelInfo
from kerasrepr.listing import LISTINGS
from kerasrepr.models import get_architecture, model_info, update_info
from kerasrepr.models.finetune import with_new_head
from kerasrepr.models.inference import for_inference, forward
from kerasrepr.training import Job, Recipe, fit, get_recipe
from kerasrepr.transfer.settings import StudySettings


@dataclass(frozen=True, eq=False)
class NetworkMethod:
    """One of the two methods.

    Attributes:
        info: The backbone's, which gives the architecture and its options.
        weights: Where the backbone is published or saved. None to start from scratch.
    """

    info: ModelInfo
    weights: StrPath | None
    settings: StudySettings

    @property
    def size(self) -> int:
        return self.settings.image_size or self.info.rule.crop[0]

    def recipe(self, images: ImageSet) -> Recipe:
        """The trainer's fast recipe, or the chapter's hyperparameters, with the classes balanced."""
        listing = LISTINGS.get(self.info.architecture)
        if listing is None and self.weights is None:
            raise InputError("The method scratch needs a backbone of `kerasrepr models`. Leave it out.")
        paper = self.settings.protocol == "paper"
        job = Job(
            self.info.architecture,
            listing.family if listing else "",
            small=dict(self.info.options).get("small", False),
            images=len(images),
            pretrained=paper or self.weights is not None,  # the chapter gives one set of hyperparameters
            mirror=images.mirror,
        )
        return get_recipe("paper" if paper else "fast", job, {"balance": True, **self.settings.recipe})

    def build(self, images: ImageSet) -> tuple[keras.Model, tuple[str, ...]]:
        """Return the model to train, and the names of its new layers."""
        name, classes = self.info.architecture, len(images.class_names)
        if self.weights is None:
            shape = (self.size, self.size, 3)
            return get_architecture(name)(input_shape=shape, classes=classes, **dict(self.info.options)), ()
        fresh = ("fc6", "fc7") if self.settings.protocol == "paper" else ()
        model, new_layers = with_new_head(self.weights, classes=classes, image_size=self.size, fresh=fresh)
        for layer in map(model.get_layer, fresh):
            layer.kernel.assign(keras.random.normal(layer.kernel.shape, stddev=0.01))
        return model, new_layers

    def logits(self, images: ImageSet, groups: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Train on the images that `train` picks, and return balanced logits for the others."""
        gc.collect()  # the previous fold's network, which its compiled steps keep in a cycle
        keras.utils.set_random_seed(self.settings.seed)
        model, new_layers = self.build(images)
        update_info(model, class_names=images.class_names, synsets=(), pixel_range=images.pixel_range)
        taught = replace(images, groups=groups.astype(str)).take(train)
        recipe = self.recipe(taught)
        if recipe.whole_image:
            update_info(model, rule=model_info(model).rule.uncropped())
        if recipe.mirror and "mirror" not in self.settings.recipe:
            recipe = replace(recipe, mirror=mirror_keeps_class(taught, groups[train]))
        fit(model, taught, recipe, seed=self.settings.seed, new_layers=new_layers)
        return np.log(np.maximum(probabilities(model, images.take(~train)), 1e-30))

    def seconds(self, images: ImageSet) -> float:
        """Estimate the time to train on `images`: a step costs about four timed passes forward."""
        run = forward(for_inference(self.build(images)[0]))
        batch = np.zeros((8, self.size, self.size, 3), np.uint8)
        each = min(timeit.repeat(lambda: run(batch), number=1, repeat=4)) / len(batch)
        return 4 * each * self.recipe(images).epochs * len(images)
