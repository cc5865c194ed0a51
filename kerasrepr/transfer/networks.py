"""The methods that train a whole network on each training fold: fine-tuning, and from scratch."""

import gc
import timeit
from dataclasses import dataclass

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.evaluation import probabilities
from kerasrepr.files import StrPath
from kerasrepr.info import ModelInfo
from kerasrepr.models import get_architecture, update_info
from kerasrepr.models.finetune import build_from
from kerasrepr.models.inference import for_inference, forward
from kerasrepr.training import Job, Recipe, fit, get_recipe
from kerasrepr.transfer.scoring import calibrate
from kerasrepr.transfer.settings import Settings
from kerasrepr.transfer.svm import inner_folds

CALIBRATION_IMAGES = 20
"""A fifth of a training fold calibrates its network, or less if that gives the rarest class this many."""


@dataclass(frozen=True, eq=False)
class Network:
    """One of the two methods.

    Attributes:
        info: The backbone's, which gives the architecture and its options.
        weights: Where the backbone is published or saved. None to start from scratch.
    """

    info: ModelInfo
    weights: StrPath | None
    settings: Settings

    @property
    def size(self) -> int:
        return self.settings.image_size or self.info.rule.crop[0]

    def recipe(self, images: ImageSet) -> Recipe:
        """The trainer's fast recipe, or the chapter's hyperparameters, with the classes balanced."""
        architecture = get_architecture(self.info.architecture)
        paper = self.settings.protocol == "paper"
        job = Job(
            architecture.name,
            architecture.family,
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
        model, new_layers = build_from(name, self.weights, classes=classes, image_size=self.size, fresh=fresh)
        for layer in map(model.get_layer, fresh):
            layer.kernel.assign(keras.random.normal(layer.kernel.shape, stddev=0.01))
        return model, new_layers

    @property
    def calibrated(self) -> bool:
        """The chapter decides by the network's own answer."""
        return self.settings.protocol != "paper"

    def taught(self, labels: np.ndarray, groups: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Return the part of a training fold that trains the network. The rest calibrates it."""
        taught = train.copy()
        if self.calibrated:
            parts = max(5, np.bincount(labels[train]).min() // CALIBRATION_IMAGES)
            folds = inner_folds(labels[train], groups[train], parts)
            # Where groups mix classes, a part may lack one, and could not calibrate it.
            if whole := [part for part in np.unique(folds) if {*labels[train][folds == part]} == {*labels}]:
                taught[train] = folds != whole[0]
        return taught

    def logits(self, images: ImageSet, groups: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Train on the images that `train` picks, and return balanced logits for the others.

        A network learns a rare class by heart. Class weights then no longer act, and it calls new images of
        that class too seldom. Only images that it has not seen can show by how much.
        """
        gc.collect()  # the previous fold's network, which its compiled steps keep in a cycle
        keras.utils.set_random_seed(self.settings.seed)
        model, new_layers = self.build(images)
        update_info(model, class_names=images.class_names, synsets=())
        taught = self.taught(images.labels, groups, train)
        lesson = images.take(taught)
        fit(model, lesson, self.recipe(lesson), seed=self.settings.seed, new_layers=new_layers)
        scores = np.log(np.maximum(probabilities(model, images.take(~taught)), 1e-30))
        held = train[~taught]
        if not held.any():
            return scores
        scores -= scores.mean(axis=1, keepdims=True)
        slope, offsets = calibrate(scores[held], images.labels[~taught][held])
        return slope * scores[~held] + offsets

    def seconds(self, images: ImageSet) -> float:
        """Estimate the time to train on `images`: a step costs about four timed passes forward."""
        run = forward(for_inference(self.build(images)[0]))
        batch = np.zeros((8, self.size, self.size, 3), np.uint8)
        each = min(timeit.repeat(lambda: run(batch), number=1, repeat=4)) / len(batch)
        return 4 * each * self.recipe(images).epochs * len(images)
