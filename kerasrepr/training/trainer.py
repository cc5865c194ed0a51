"""`train`: from a source of images to a run folder."""

import logging
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasrepr.data import ImageSet, digits, load_images
from kerasrepr.data.batches import Batches
from kerasrepr.errors import InputError
from kerasrepr.evaluation import probabilities
from kerasrepr.evaluation.metrics import score
from kerasrepr.files import StrPath, claim
from kerasrepr.models import Architecture, get_architecture, model_info, update_info
from kerasrepr.models.architecture import SMALL_BELOW
from kerasrepr.models.precision import choose_precision
from kerasrepr.training import loop
from kerasrepr.training.devices import Devices, choose_devices
from kerasrepr.training.folder import Run, RunFolder
from kerasrepr.training.material import Material
from kerasrepr.training.recipe import Recipe
from kerasrepr.training.recipes import Job, get_recipe
from kerasrepr.training.supervisor import Watch
from kerasrepr.training.tensorboard import scalar_logger

log = logging.getLogger(__name__)

MAX_IMAGE_SIZE = 2048
PLOT_SECONDS = 30


def train(
    name: str,
    data: StrPath | ImageSet | Material | None = None,
    out: StrPath | None = None,
    *,
    recipe: str = "fast",
    head: str | None = None,
    weights: StrPath | None = None,
    image_size: int | None = None,
    per_class: int | None = None,
    seed: int = 0,
    resume: bool = False,
    devices: str | None = None,
    precision: str = "auto",
    skip_unreadable: bool = False,
    checkpoint_minutes: float = 5,
    tensorboard: bool = False,
    **changes: Any,
) -> Run:
    """Train an architecture and score it.

        run = train("alexnet", "photos", epochs=20)
        run.results["val"]["top1"]

    Args:
        name: An architecture, such as "alexnet".
        data: The images. By default, the digits that scikit-learn ships.
        out: The run folder. By default `runs/NAME`.
        recipe: "fast", "paper", "small" or "dap-paper".
        head: "gap", "gmp", "gap+gmp" or "dap", in place of the family's own classifier.
        weights: Fine-tune from published weights, a weights file or a run.
        image_size: The side of the model's input. By default 32 or 64 for images of about that size, and
            otherwise the architecture's published size.
        per_class: Train on only this many images of each class, drawn by `seed`.
        seed: Decides the initial weights, dropout and every batch. It seeds Keras's global generators.
        resume: Continue the run in `out`, if there is one.
        devices: Such as "0,1" or "cpu". By default every GPU.
        precision: "auto", "float32", "bfloat16" or "float16".
        skip_unreadable: Leave out damaged images, rather than stop.
        checkpoint_minutes: Save at least this often, as well as after each epoch.
        tensorboard: Also log to `out/tensorboard`.
        **changes: Fields of the `Recipe`, such as `epochs` or `batch_size`.
    """
    architecture, hardware = get_architecture(name), choose_devices(devices)
    precision = choose_precision(precision, gpu=hardware.gpus > 0)
    folder = RunFolder(Path("runs", architecture.name) if out is None else Path(out))
    folder.stored(resume)  # refuse before the slow work
    log_row = scalar_logger(folder.path / "tensorboard") if tensorboard else None
    material = data if isinstance(data, Material) else Material(_load(data), skip_unreadable)
    images = material.images
    size = _image_size(architecture, material, image_size, pretrained=weights is not None)
    settings = {
        "architecture": architecture.name,
        "recipe": recipe,
        "head": head or "own",
        "weights": None if weights is None else str(weights),
        "image_size": size,
        "per_class": per_class,
        "seed": seed,
    }

    def resolve(count: int) -> Recipe:
        small = (size or architecture.size) < SMALL_BELOW
        job = Job(
            architecture.name, architecture.family, small, count, hardware, weights is not None, images.mirror
        )
        return get_recipe(recipe, job, changes)

    plan = resolve(len(images))  # for now: what the model and the cache need does not depend on the count
    with claim(folder.path):
        if stored := folder.stored(resume):
            plan = _resumed_recipe(folder, stored, settings, changes)
        with hardware.scope():
            model, new_layers = _build(architecture, images, plan, head, weights, size, seed)
        material.prepare(model_info(model).rule, plan.zoom, fill=per_class is None)
        rows = material.training_rows(per_class, seed)
        if stored:
            _require_same_data(folder, stored, material)
            if "results" in stored:
                log.info(f"The run in {folder.path} is already finished.")
                return Run(folder.path, stored)
        else:
            plan = resolve(len(rows))
        if plan.batch_size % len(hardware.names):
            raise InputError(
                f"A batch of {plan.batch_size} does not divide among {len(hardware.names)} devices."
            )

        splits = {"train": rows, "val": material.division.val, "test": material.division.test}
        counts = {split: len(chosen) for split, chosen in splits.items()}
        record = {
            "settings": settings,
            "recipe": asdict(plan),
            "data": {"source": images.name, "fingerprint": material.fingerprint, "images": counts},
            "classes": images.class_names,
            "hardware": {"devices": str(hardware), "precision": precision, "xla": hardware.compiles},
        }
        folder.write_record(record)
        folder.write_split(images, material.digests, splits)
        _announce(model, images.take(rows), plan, settings, hardware, precision)
        plotted = time.monotonic()

        def on_report(history: list[dict[str, float]]) -> None:
            nonlocal plotted
            folder.write_history(history, plot := time.monotonic() - plotted > PLOT_SECONDS)
            plotted = time.monotonic() if plot else plotted
            if log_row:
                log_row(history[-1])

        # A plateau schedule acts on the validation score, so it needs a steadier one.
        validate = material.validator(model, 10_000 if plan.schedule == "plateau" else 1000)
        watch = Watch(validate, folder.checkpoint, 60 * checkpoint_minutes, on_report)
        batches = Batches(material.pixels, rows, plan.batch_size, plan, seed, plan.balance)
        history = loop.run(model, batches, plan, hardware, precision, new_layers, watch)
        folder.write_history(history, plot=True)
        folder.write_model(model)
        results = {
            split: _score(model, images.take(splits[split]), precision)
            for split in ("val", "test")
            if counts[split]
        }
        seconds = round(history[-1]["seconds"], 1)
        return Run(
            folder.path, folder.write_record({**record, "training_seconds": seconds, "results": results})
        )


def _load(data: StrPath | ImageSet | None) -> ImageSet:
    return digits() if data is None else load_images(data)


def _image_size(
    architecture: Architecture, material: Material, wanted: int | None, pretrained: bool
) -> int | None:
    """Return the side of the model's input, or None for the size that its weights were trained at."""
    if wanted is not None and not 8 <= wanted <= MAX_IMAGE_SIZE:
        raise InputError(f"The image size must be between 8 and {MAX_IMAGE_SIZE}, not {wanted}.")
    if wanted or pretrained:
        return wanted
    side = material.typical_side
    return min(architecture.size, 32 if side <= 48 else 64 if side <= 96 else architecture.size)


def _build(
    architecture: Architecture,
    images: ImageSet,
    recipe: Recipe,
    head: str | None,
    weights: StrPath | None,
    size: int | None,
    seed: int,
) -> tuple[keras.Model, tuple[str, ...]]:
    """Return the model, and the names of the layers that are new on top of any weights."""
    if not 0 <= seed < 2**31:
        raise InputError(f"The seed must be between 0 and {2**31 - 1}.")
    keras.utils.set_random_seed(seed)
    classes = len(images.class_names)
    if weights is not None:
        from kerasrepr.models.finetune import build_from

        model, new_layers = build_from(
            architecture.name, weights, classes=classes, head=head, image_size=size
        )
    elif recipe.freeze or recipe.batch_norm == "frozen":
        raise InputError(
            "Without --weights, frozen layers would stay random. Give weights, or freeze nothing."
        )
    else:
        # One class is refused when the images are divided, with a better message than a builder's.
        model = architecture(
            input_shape=(size, size, 3), classes=max(classes, 2), head=head, init=recipe.init
        )
        new_layers = ()
    update_info(model, class_names=images.class_names, synsets=images.synsets, mirror=recipe.mirror)
    return model, tuple(new_layers)


def _resumed_recipe(
    folder: RunFolder, stored: dict[str, Any], settings: dict[str, Any], changes: dict[str, Any]
) -> Recipe:
    """Return the stored recipe, whatever the hardware is now, unless it was asked to change."""
    folder.require_same(stored["settings"], settings)
    recipe = Recipe().changed(stored["recipe"])
    folder.require_same(asdict(recipe), asdict(recipe.changed(changes)))
    return recipe


def _require_same_data(folder: RunFolder, stored: dict[str, Any], material: Material) -> None:
    if stored["data"]["fingerprint"] != material.fingerprint:
        raise InputError(
            f"The images or labels differ from those that the run in {folder.path} began with "
            f"({stored['data']['source']}; see its split.csv). Give the same --data, or change --out."
        )


def _announce(
    model: keras.Model,
    images: ImageSet,
    recipe: Recipe,
    settings: dict[str, Any],
    devices: Devices,
    precision: str,
) -> None:
    counts, side = images.counts(), model_info(model).rule.crop[0]
    log.info(
        f"Training {settings['architecture']} ({model.count_params():,} parameters) at {side}x{side} on "
        f"{len(images):,} images of {len(counts)} classes."
    )
    log.info(
        f"Recipe {settings['recipe']}: {recipe.epochs} epochs in batches of {recipe.batch_size}, "
        f"in {precision} on {devices}{' with XLA' * devices.compiles}."
    )
    if np.median(counts) <= 100 and settings["recipe"] == "fast" and not settings["weights"]:
        log.info(
            "With so few images, expect more from --recipe small, from --weights, or from `kerasrepr study`."
        )
    if counts.max() >= 3 * counts.min() and not recipe.balance:
        log.info(
            f"Classes have from {counts.min():,} to {counts.max():,} images. --balance weights them equally."
        )


def _score(model: keras.Model, images: ImageSet, precision: str) -> dict[str, Any]:
    answers = probabilities(model, images, "center", precision)
    return {"crops": "center", **score(images.labels, answers, images.class_names).to_json()}
