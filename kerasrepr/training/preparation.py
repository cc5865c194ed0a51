"""From what `train` was asked for to a model, its images and its recipe."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.audit import digest
from kerasrepr.data.batches import Batches
from kerasrepr.data.pixel_range import choose_pixel_range
from kerasrepr.evaluation.overlap import TrainingSet
from kerasrepr.files import StrPath
from kerasrepr.models import load_model, model_info, update_info
from kerasrepr.training.devices import Devices
from kerasrepr.training.folder import RunFolder
from kerasrepr.training.material import Material
from kerasrepr.training.method import Method
from kerasrepr.training.recipe import Recipe
from kerasrepr.training.resizing import LEAST_SIDE
from kerasrepr.training.settings import Settings
from kerasrepr.training.target import Target
from kerasrepr.training.task import Task
from kerasrepr.training.validation import Validation

log = logging.getLogger(__name__)

AnyTask = TypeVar("AnyTask", bound=Task)


@dataclass(frozen=True)
class Request:
    """The arguments of `train`, checked.

    Attributes:
        changes: The recipe's fields that the user has set.
    """

    settings: Settings
    method: Method
    changes: Mapping[str, Any]
    teacher: StrPath | None
    target: StrPath | ImageSet | None
    devices: Devices
    precision: str
    pixel_range: str | Sequence[float] | None = None

    def recipe(self, training: ImageSet, epochs: float | None = None, pressed: bool = False) -> Recipe:
        """Return the recipe for these training images, of its own length or another. See `Job.pressed`."""
        changes = self.changes if epochs is None else {**self.changes, "epochs": epochs}
        plain = not self.settings.method
        recipe = self.settings.resolve_recipe(training, self.devices, changes, pressed and plain)
        if not plain or self.settings.image_size == LEAST_SIDE:
            recipe = replace(recipe, sizes=())
        return self.method.adapt(recipe, training, self.devices.replicas).changed(changes)

    def build(self, images: ImageSet, recipe: Recipe) -> tuple[keras.Model, tuple[str, ...]]:
        with self.devices.scope():
            return self.settings.build(images, recipe)


@dataclass(frozen=True)
class Preparation:
    """All that a run needs before its first step.

    Attributes:
        splits: The rows of `data` in "train", "val" and "test".
        new_layers: The names of the model's layers on top of any weights.
    """

    request: Request
    data: Material
    splits: Mapping[str, np.ndarray]
    recipe: Recipe
    model: keras.Model
    new_layers: tuple[str, ...]
    teacher: keras.Model | None
    target: Target | None

    def images(self, split: str) -> ImageSet:
        return self.data.images.take(self.splits[split])

    def with_recipe(self, recipe: Recipe) -> "Preparation":
        """Return the same run with another recipe, and a model that has not been trained."""
        model, _ = self.request.build(self.data.images, recipe)
        return replace(self, recipe=recipe, model=model)

    def task(self, kind: type[AnyTask], folder: RunFolder, checkpoint_seconds: float) -> AnyTask:
        recipe, settings, rule = self.recipe, self.request.settings, model_info(self.model).rule
        rows, seed = self.splits["train"], settings.seed
        return kind(
            model=self.model,
            recipe=recipe,
            batches=Batches(self.data.pixels, rows, recipe.batch_size, recipe, seed, recipe.balance),
            validation=Validation(self.images("val"), rule, recipe, brief=settings.minutes is not None),
            new_layers=self.new_layers,
            weights=settings.weights,
            teacher=self.teacher,
            target=self.target.batches(recipe, seed) if self.target else None,
            devices=self.request.devices,
            precision=self.request.precision,
            folder=folder,
            checkpoint_seconds=checkpoint_seconds,
            scored=len(self.splits["val"]) + len(self.splits["test"]),
        )

    def record(self) -> dict[str, Any]:
        """Return what `run.json` says of the run before it starts."""
        request, images = self.request, self.data.images
        counts = {split: len(rows) for split, rows in self.splits.items()}
        record = {
            "settings": asdict(request.settings),
            "recipe": asdict(self.recipe),
            "options": request.method.options(),
            "data": {"source": images.name, "fingerprint": self.data.fingerprint, "images": counts},
            "classes": images.class_names,
            "pixel_range": images.pixel_range,
        }
        if self.target:
            record["target"] = {"source": self.target.name, "fingerprint": self.target.fingerprint}
        if self.teacher is not None:
            weights = b"".join(weight.tobytes() for weight in self.teacher.get_weights())
            record["teacher"] = {"source": str(request.teacher), "fingerprint": digest(weights)}
        devices = request.devices
        record["hardware"] = {
            "devices": str(devices),
            "precision": request.precision,
            "xla": devices.compiles,
        }
        return record


def prepare(
    request: Request, data: Material, folder: RunFolder, stored: Mapping[str, Any] | None
) -> Preparation:
    """Build the model, and audit and divide the images. A `stored` run keeps its recipe and its splits."""
    settings, images = request.settings, data.images
    teacher = None if request.teacher is None else load_model(request.teacher)
    if stored:
        recipe = folder.resumed_recipe(stored, settings, request.method.options(), request.changes)
    else:  # from all the images: what the model and the cache take from it does not depend on their number
        recipe = settings.resolve_recipe(images, request.devices, request.changes)
    model, new_layers = request.build(images, recipe)
    rule = model_info(model).rule

    data.prepare(rule, recipe.zoom, fill=settings.per_class is None)
    splits = data.splits(settings.per_class, settings.seed)
    if stored:
        splits = folder.resumed_splits(stored, data) or splits
        data.rescale(folder.resumed_pixel_range(stored, request.pixel_range))
    else:
        data.rescale(choose_pixel_range(images.take(splits["train"]), request.pixel_range))
    images = data.images
    update_info(model, pixel_range=images.pixel_range)
    target = None
    if request.target is not None:
        held_out = images.take(np.concatenate([splits["val"], splits["test"]]))
        target = Target(request.target, rule, recipe.zoom, held_out, data.skip_unreadable)
    for source, trained in ((settings.weights, model), (request.teacher, teacher)):
        if source is not None:
            earlier = TrainingSet(source, model_info(trained))
            splits |= {split: data.unseen(splits[split], split, earlier) for split in ("val", "test")}

    training = images.take(splits["train"])
    request.method.require_images(training)
    if not stored:
        recipe = request.recipe(training)
    return Preparation(request, data, splits, recipe, model, new_layers, teacher, target)
