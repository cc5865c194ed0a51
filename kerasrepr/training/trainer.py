"""`train`: from a source of images to a run folder."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasrepr.data import ImageSet, digits, load_images
from kerasrepr.data.audit import digest
from kerasrepr.data.batches import Batches
from kerasrepr.data.wording import count
from kerasrepr.evaluation.overlap import TrainingSet
from kerasrepr.files import StrPath
from kerasrepr.inference import Predictor
from kerasrepr.inference.reading import Reader
from kerasrepr.models import get_architecture, load_model, model_info
from kerasrepr.models.precision import choose_precision
from kerasrepr.scoring import Predictions, rank, score
from kerasrepr.training.devices import Devices, join_devices
from kerasrepr.training.folder import Run, RunFolder
from kerasrepr.training.material import Material
from kerasrepr.training.method import Method, get_method
from kerasrepr.training.recipe import Recipe
from kerasrepr.training.settings import Settings
from kerasrepr.training.target import Target
from kerasrepr.training.task import Task
from kerasrepr.training.validation import Validation

log = logging.getLogger(__name__)


def train(
    name: str,
    data: StrPath | ImageSet | Material | None = None,
    out: StrPath | None = None,
    *,
    recipe: str = "fast",
    head: str | None = None,
    weights: StrPath | None = None,
    method: str | Method | None = None,
    teacher: StrPath | None = None,
    target: StrPath | ImageSet | None = None,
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
        method: A small-sample method, such as "triplet". `kerasrepr methods` lists them.
        teacher: For distillation, the model to learn from.
        target: For adaptation and data distillation, unlabelled images.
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
        **changes: Fields of the `Recipe`, such as `epochs` or `batch_size`, and options of the method.
    """
    hardware = join_devices(devices)
    way, changes = get_method(method).with_options(changes)
    way.require_inputs(weights=weights, teacher=teacher, target=target)
    name, start = get_architecture(name).name, None if weights is None else str(weights)
    settings = Settings(
        name, recipe, head, start, image_size, per_class, seed, None if way.name == "none" else way.name
    )
    precision = choose_precision(precision, gpu=hardware.gpus > 0)
    folder = RunFolder(
        Path("runs", name) if out is None else Path(out), tensorboard, hardware.cluster.index == 0
    )
    folder.stored(resume)  # refuse before the slow work
    master = None if teacher is None else load_model(teacher)
    if not isinstance(data, Material):
        data = Material(load_images(digits() if data is None else data), skip_unreadable)
    images, settings = data.images, settings.fitted_to(data.typical_side)
    # For now, from all the images: what the model and the cache take from it does not depend on their number.
    plan = settings.resolve_recipe(images, hardware, changes)

    with folder.claim(), hardware.cluster.connected():
        if stored := folder.stored(resume):
            plan = folder.resumed_recipe(stored, settings, way.options(), changes)
        with hardware.scope():
            model, new_layers = settings.build(images, plan)
        rule = model_info(model).rule
        data.prepare(rule, plan.zoom, fill=per_class is None)
        splits = data.splits(per_class, seed)
        if stored:
            splits = folder.resumed_splits(stored, data) or splits
        held_out = images.take(np.concatenate([splits["val"], splits["test"]]))
        unlabelled = (
            None if target is None else Target(target, rule, plan.zoom, held_out, data.skip_unreadable)
        )
        for source, trained in ((weights, model), (teacher, master)):
            if source is not None:
                earlier = TrainingSet(source, model_info(trained))
                splits |= {split: data.unseen(splits[split], split, earlier) for split in ("val", "test")}
        training = images.take(splits["train"])
        way.require_images(training)
        if not stored:
            plan = settings.resolve_recipe(training, hardware, changes)
            if settings.method:
                plan = way.adapt(replace(plan, sizes=()), training, hardware.replicas).changed(changes)

        record = _record(settings, plan, way, data, splits)
        if unlabelled:
            record["target"] = {"source": unlabelled.name, "fingerprint": unlabelled.fingerprint}
        if master is not None:
            record["teacher"] = {"source": str(teacher), "fingerprint": _fingerprint(master)}
        if stored:
            folder.require_same_inputs(stored, record)
        finished = bool(stored and "results" in stored)
        hardware.cluster.require_same([finished, record["recipe"], seed, data.fingerprint], "runs")
        if stored and finished:
            log.info(f"The run in {folder.path} is already finished.")
            return Run(folder.path, stored)
        record["hardware"] = {"devices": str(hardware), "precision": precision, "xla": hardware.compiles}
        folder.write_record(record)
        folder.write_split(data, splits, unlabelled)
        _announce(model, training, plan, settings, hardware, precision)

        task = Task(
            model=model,
            recipe=plan,
            batches=Batches(data.pixels, splits["train"], plan.batch_size, plan, seed, plan.balance),
            validation=Validation(images.take(splits["val"]), rule, plan),
            new_layers=new_layers,
            weights=start,
            teacher=master,
            target=unlabelled.batches(plan, seed) if unlabelled else None,
            devices=hardware,
            precision=precision,
            folder=folder,
            checkpoint_seconds=60 * checkpoint_minutes,
        )
        with hardware.scope():
            model = way.train(task)
        folder.write_history(task.history, plot=True)
        folder.write_model(model)

        record["training_seconds"] = round(task.history[-1]["seconds"], 1)
        scored = (split for split in ("val", "test") if len(splits[split]))
        record["results"] = {split: _score(model, images.take(splits[split]), precision) for split in scored}
        run = Run(folder.path, folder.write_record(record))
        hardware.cluster.require_same(True, "runs")  # no worker leaves before the chief has written
        return run


def _record(
    settings: Settings, recipe: Recipe, method: Method, data: Material, splits: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    counts = {split: len(rows) for split, rows in splits.items()}
    return {
        "settings": asdict(settings),
        "recipe": asdict(recipe),
        "options": method.options(),
        "data": {"source": data.images.name, "fingerprint": data.fingerprint, "images": counts},
        "classes": data.images.class_names,
    }


def _fingerprint(model: keras.Model) -> str:
    return digest(b"".join(weight.tobytes() for weight in model.get_weights()))


def _announce(
    model: keras.Model, images: ImageSet, recipe: Recipe, settings: Settings, devices: Devices, precision: str
) -> None:
    counts, side = images.counts(), model_info(model).rule.crop[0]
    log.info(
        f"Training {settings.architecture} ({model.count_params():,} parameters) at {side}x{side} on "
        f"{len(images):,} images of {len(counts)} classes."
    )
    method = f", method {settings.method}" if settings.method else ""
    log.info(
        f"Recipe {settings.recipe}{method}: {count(recipe.epochs, 'epoch')} "
        f"in batches of {recipe.batch_size}, in {precision} on {devices}{' with XLA' * devices.compiles}."
    )
    if not (images.mirror or recipe.mirror):
        log.info("The classes look like digits or letters, so images are not reflected unless you --mirror.")
    if np.median(counts) <= 100 and settings.recipe == "fast" and not settings.weights:
        log.info(
            "With so few images, expect more from --recipe small, from --weights, or from `kerasrepr study`."
        )
    if counts.max() >= 3 * counts.min() and not recipe.balance:
        log.info(
            f"Classes have from {counts.min():,} to {counts.max():,} images. --balance weights them equally."
        )


def _score(model: keras.Model, images: ImageSet, precision: str) -> dict[str, Any]:
    batches = Predictor(model, "center", precision).stream(Reader(images.paths, images.read), "Scoring")
    ranked = np.concatenate([rank(answers) for _, answers in batches])
    scores = score(Predictions.of_ranked(images.labels, ranked, images.groups), images.class_names)
    if scores.missing_classes:
        log.warning(scores.remark())
    return {"crops": "center", **scores.to_json()}
