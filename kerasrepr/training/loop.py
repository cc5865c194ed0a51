"""The one training loop: Keras's `fit`, over batches that depend only on the seed and the step."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import keras
import numpy as np
import psutil

from kerasrepr.data import ImageSet
from kerasrepr.data.batches import Batches
from kerasrepr.data.cache import PixelCache
from kerasrepr.data.parallel import cores
from kerasrepr.errors import InputError, unknown
from kerasrepr.layers.multihead import all_layers
from kerasrepr.models import model_info
from kerasrepr.models.precision import choose_precision, set_precision
from kerasrepr.training.checkpoint import Position, load_checkpoint
from kerasrepr.training.devices import Devices, choose_devices
from kerasrepr.training.optimizer import Momentum
from kerasrepr.training.recipe import Recipe
from kerasrepr.training.schedule import Schedule
from kerasrepr.training.supervisor import Supervisor, Watch


class _Remaining(keras.utils.PyDataset):
    """The batches from one step to another."""

    def __init__(self, batches: Batches, steps: range) -> None:
        # Work on small images is mostly Python's, which threads only slow down.
        workers = min(cores(), 12) if min(batches.pixels.rule.crop) > 64 else 1
        super().__init__(workers=workers, max_queue_size=2 * workers)
        self.batches, self.steps = batches, steps
        self.error: Exception | None = None

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        try:
            return self.batches[self.steps[index]]
        except (InputError, OSError) as error:
            self.error = error  # tf.data hands it on only as text
            raise


def fit(
    model: keras.Model,
    images: ImageSet,
    recipe: Recipe,
    *,
    seed: int = 0,
    new_layers: Collection[str] = (),
    precision: str = "auto",
) -> list[dict[str, float]]:
    """Train a model in memory on all of `images`, on one device, and return its history.

    `new_layers` names the layers that train at `recipe.new_rate` times the rate.
    """
    pixels = PixelCache(images, model_info(model).rule, recipe.zoom)
    batches = Batches(pixels, np.arange(len(images)), recipe.batch_size, recipe, seed, recipe.balance)
    device = Devices(choose_devices().names[:1])
    return run(model, batches, recipe, device, choose_precision(precision), new_layers, Watch())


def run(
    model: keras.Model,
    batches: Batches,
    recipe: Recipe,
    devices: Devices,
    precision: str,
    new_layers: Collection[str],
    watch: Watch,
) -> list[dict[str, float]]:
    """Train a model that was built in `devices.scope()`, from its checkpoint if there is one.

    It comes back in float32, uncompiled and with nothing frozen.
    """
    steps = recipe.steps(len(batches.rows))
    if recipe.batch_size % len(devices.names):
        raise InputError(
            f"A batch of {recipe.batch_size} does not divide among {len(devices.names)} devices."
        )
    if _activation_bytes(model, recipe.batch_size) > psutil.virtual_memory().total and not devices.gpus:
        raise _too_large(recipe)  # the system would kill the process without a word
    with devices.scope(), _prepared(model, recipe, precision):
        _compile(model, recipe, steps, devices, precision, new_layers)
        saved = watch.checkpoint
        position = load_checkpoint(saved, model) if saved and saved.exists() else Position()
        if position.step == steps:
            model.optimizer.finalize_variable_values(model.trainable_weights)
            return position.history
        supervisor = Supervisor(recipe, len(batches.rows), position, watch)
        remaining = _Remaining(batches, range(position.step, steps))
        try:
            with supervisor.on_duty():
                model.fit(remaining, shuffle=False, verbose=0, callbacks=[supervisor])
        except Exception as error:
            if remaining.error:
                supervisor.save_last_step()
                raise remaining.error from None
            if isinstance(error, MemoryError) or "resourceexhausted" in repr(error).lower().replace("_", ""):
                raise _too_large(recipe) from error
            raise
    return position.history


def _activation_bytes(model: keras.Model, batch_size: int) -> int:
    """Return the least that a step must hold for its backward pass: each weighted layer's output."""
    shapes = [layer.output.shape for layer in all_layers(model) if layer.weights and hasattr(layer, "output")]
    return 2 * batch_size * sum(math.prod(side or 1 for side in shape) for shape in shapes)


def _too_large(recipe: Recipe) -> InputError:
    return InputError(
        f"A batch of {recipe.batch_size:,} does not fit in memory. Give a smaller --batch-size."
    )


@contextmanager
def _prepared(model: keras.Model, recipe: Recipe, precision: str) -> Iterator[None]:
    """Set a recipe's dropout rate, and apply its freezing and the precision while the block lasts."""
    layers = list(all_layers(model))
    names = [layer.name for layer in layers]
    if recipe.freeze and recipe.freeze not in names:
        raise unknown("layer", recipe.freeze, names)
    frozen = layers[: names.index(recipe.freeze) + 1] if recipe.freeze else []
    if recipe.batch_norm == "frozen":
        frozen += [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]
    frozen = [layer for layer in frozen if layer.trainable]
    try:
        for layer in frozen:
            layer.trainable = False
        if not model.trainable_weights:
            raise InputError(
                f"Freezing up to {recipe.freeze} leaves nothing to train. Name an earlier layer."
            )
        for layer in layers:
            if isinstance(layer, keras.layers.Dropout) and recipe.dropout is not None and layer.rate:
                layer.rate = recipe.dropout
        set_precision(model, precision)
        yield
    finally:
        for layer in frozen:
            layer.trainable = True
        set_precision(model, "float32")
        model.optimizer, model.train_function, model.compiled = None, None, False


def _compile(
    model: keras.Model, recipe: Recipe, steps: int, devices: Devices, precision: str, new: Collection[str]
) -> None:
    optimizer = Momentum(
        Schedule(recipe, steps),
        recipe.momentum,
        recipe.nesterov,
        recipe.decay,
        muon_ratio=recipe.muon_rate / recipe.rate,
        muon_decay=recipe.muon_decay,
        muon_dtype="bfloat16" if precision == "bfloat16" else "float32",
        boosts=_boosts(model, recipe, new) if new else None,
        use_ema=recipe.average > 0,
        ema_momentum=max(0.0, min(recipe.average, 1 - 20 / steps)),  # a short run must forget its start
    )
    model.compile(
        keras.optimizers.LossScaleOptimizer(optimizer) if precision == "float16" else optimizer,
        keras.losses.CategoricalCrossentropy(model_info(model).logits, recipe.label_smoothing),
        metrics=[keras.metrics.CategoricalAccuracy("accuracy")],
        jit_compile=devices.compiles,
    )
    model.optimizer.build(model.trainable_variables)


def _boosts(model: keras.Model, recipe: Recipe, new: Collection[str]) -> dict[int, float]:
    """Return the multipliers of the rate in fine-tuning, by each variable's `id`.

    Muon's steps have a fixed length, and some published kernels are ten times as long as He's, whose
    filters have a squared length of 2. So each trained kernel's rate follows its length.
    """
    boosts = {}
    for layer in all_layers(model):
        for weight in layer.weights:
            if layer.name in new:
                boosts[id(weight)] = recipe.new_rate
            elif recipe.muon_rate and weight.ndim == 4:
                boosts[id(weight)] = math.sqrt(np.square(weight.numpy()).sum() / weight.shape[-1] / 2)
    return boosts
