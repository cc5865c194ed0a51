"""The choices that make a run what it is, and the model and recipe that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import keras

from kerasrepr.data import ImageSet
from kerasrepr.data.resize import SMALL_BELOW
from kerasrepr.errors import InputError
from kerasrepr.listing import LISTINGS
from kerasrepr.models import (
    build_from,
    classifier_layer,
    get_architecture,
    model_info,
    update_info,
    with_new_head,
)
from kerasrepr.models.heads import classify
from kerasrepr.probing.pooling import pooled, tapped
from kerasrepr.training.devices import Devices
from kerasrepr.training.network import BLEND, OWN, OWN_UNTRAINED, rounded_up
from kerasrepr.training.presets import Job, get_recipe
from kerasrepr.training.recipe import Recipe

IMAGE_SIZES = range(8, 2049)
SEEDS = range(2**31)


@dataclass(frozen=True)
class RunSettings:
    """A run resumes only with the same values. `train` describes them, and `network` tells models apart."""

    architecture: str
    recipe: str
    head: str | None
    weights: str | None
    image_size: int | None
    per_class: int | None
    seed: int
    method: str | None = None
    minutes: float | None = None
    network: str | None = None

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("image size", self.image_size, IMAGE_SIZES),
            ("seed", self.seed, SEEDS),
        ):
            if value is not None and not allowed[0] <= value <= allowed[-1]:
                raise InputError(f"The {name} must be between {allowed[0]} and {allowed[-1]}, not {value}.")

    @property
    def is_pretrained(self) -> bool:
        return self.weights is not None and self.architecture != OWN_UNTRAINED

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
        size = rounded_up(size, self.architecture)
        return replace(self, head=self.head or "own", image_size=self.image_size or size)

    def resolve_recipe(
        self, images: ImageSet, devices: Devices, changes: Mapping[str, Any], pressed: bool = False
    ) -> Recipe:
        """Return the recipe for these training images and devices."""
        listing, pretrained = LISTINGS.get(self.architecture), self.is_pretrained
        family, side = (listing.family, listing.size) if listing else ("", SMALL_BELOW)
        small = (self.image_size or side) < SMALL_BELOW
        job = Job(self.architecture, family, small, len(images), devices, pretrained, images.mirror, pressed)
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
        size, head = self.image_size, "own" if self.head == BLEND else self.head
        classes = max(len(images.class_names), 2)  # dividing the images refuses one class, and says more
        if self.weights is None:
            builder = get_architecture(self.architecture)
            model = builder(input_shape=(size, size, 3), classes=classes, head=head, init=recipe.init)
            new_layers: tuple[str, ...] = ()
        elif self.architecture in (OWN, OWN_UNTRAINED):
            model, new_layers = with_new_head(self.weights, classes=classes, head=head, image_size=size)
            new_layers = new_layers if self.is_pretrained else ()
        else:
            model, new_layers = build_from(
                self.architecture, self.weights, classes=classes, head=head, image_size=size
            )
        if self.head == BLEND:
            model = _with_blend_head(model, classes)
            new_layers = (model.layers[-1].name,) if self.is_pretrained else ()
        update_info(model, class_names=images.class_names, synsets=images.synsets, mirror=recipe.mirror)
        update_info(model, pixel_range=images.pixel_range)
        if recipe.whole_image:
            update_info(model, rule=model_info(model).rule.uncropped())
        return model, new_layers


def _with_blend_head(model: keras.Model, classes: int) -> keras.Model:
    """Return a model's body under one classifier of all its stages, under the name of its own."""
    parts = pooled(model, {name: model.get_layer(name).output for name in tapped(model)})
    features = keras.layers.Concatenate(name="moments")(list(parts.values()))
    last = classify(features, classes, "softmax", getattr(classifier_layer(model), "name", "predictions"))
    return keras.Model(model.input, last, name=model.name)
