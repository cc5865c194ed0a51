"""The choices that make a run what it is, and the model and recipe that follow from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import keras

from kerasrepr.data import ImageSet
from kerasrepr.errors import InputError
from kerasrepr.models import build_from, get_architecture, model_info, update_info
from kerasrepr.models.architecture import SMALL_BELOW
from kerasrepr.training.devices import Devices
from kerasrepr.training.presets import Job, get_recipe
from kerasrepr.training.recipe import Recipe

IMAGE_SIZES = range(8, 2049)
SEEDS = range(2**31)


@dataclass(frozen=True)
class RunSettings:
    """A run resumes only with the same values. `train` describes them."""

    architecture: str
    recipe: str
    head: str | None
    weights: str | None
    image_size: int | None
    per_class: int | None
    seed: int
    method: str | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("image size", self.image_size, IMAGE_SIZES),
            ("seed", self.seed, SEEDS),
        ):
            if value is not None and not allowed[0] <= value <= allowed[-1]:
                raise InputError(f"The {name} must be between {allowed[0]} and {allowed[-1]}, not {value}.")

    def resumed(self, stored: Mapping[str, Any]) -> "RunSettings":
        """Take from a stored run what it chose for itself, and its budget, unless they are given again."""
        size, minutes = self.image_size or stored["image_size"], self.minutes or stored.get("minutes")
        return replace(self, image_size=size, minutes=minutes)

    def fitted_to(self, side: float) -> "RunSettings":
        """Fill in the head and the size for images with this shorter side. Weights bring their own."""
        if self.weights is not None:
            return self
        published = get_architecture(self.architecture).size
        if self.architecture == "lenet5":  # it pads smaller images to its own size, which saves nothing
            size = published
        else:
            size = min(published, 16 if side <= 16 else 32 if side <= 48 else 64 if side <= 96 else published)
        multiple = get_architecture(self.architecture).side_multiple()
        size = multiple * math.ceil(size / multiple)
        return replace(self, head=self.head or "own", image_size=self.image_size or size)

    def resolve_recipe(
        self, images: ImageSet, devices: Devices, changes: Mapping[str, Any], pressed: bool = False
    ) -> Recipe:
        """Return the recipe for these training images and devices."""
        architecture, pretrained = get_architecture(self.architecture), self.weights is not None
        small = (self.image_size or architecture.size) < SMALL_BELOW
        job = Job(
            architecture.name,
            architecture.family,
            small,
            len(images),
            devices,
            pretrained,
            images.mirror,
            pressed,
        )
        recipe = get_recipe(self.recipe, job, changes)
        if not pretrained and (recipe.freeze or recipe.batch_norm == "frozen"):
            raise InputError(
                "Without --weights, frozen layers would stay random. Give weights, or freeze nothing."
            )
        if pretrained and recipe.shallow:
            raise InputError("shallow starts blocks afresh, which would discard their weights. Leave it out.")
        return recipe

    def build(self, images: ImageSet, recipe: Recipe) -> tuple[keras.Model, tuple[str, ...]]:
        """Return the model, and the names of the layers that are new on top of any weights."""
        keras.utils.set_random_seed(self.seed)
        size, head = self.image_size, self.head
        classes = max(len(images.class_names), 2)  # dividing the images refuses one class, and says more
        if self.weights is None:
            builder = get_architecture(self.architecture)
            model = builder(input_shape=(size, size, 3), classes=classes, head=head, init=recipe.init)
            new_layers: tuple[str, ...] = ()
        else:
            model, new_layers = build_from(
                self.architecture, self.weights, classes=classes, head=head, image_size=size
            )
        update_info(model, class_names=images.class_names, synsets=images.synsets, mirror=recipe.mirror)
        update_info(model, pixel_range=images.pixel_range)
        if recipe.whole_image:
            update_info(model, rule=model_info(model).rule.uncropped())
        return model, new_layers
