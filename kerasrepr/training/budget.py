"""Fitting a run to a number of minutes, by rehearsing a few steps of each of its stages."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.wording import duration
from kerasrepr.errors import InputError
from kerasrepr.models.architecture import SMALL_BELOW
from kerasrepr.training import timing
from kerasrepr.training.folder import RunFolder
from kerasrepr.training.preparation import Preparation, Request
from kerasrepr.training.recipe import Recipe
from kerasrepr.training.resizing import LEAST_SIDE, Form, phases
from kerasrepr.training.stage import Stage
from kerasrepr.training.supervisor import QUICK_SAVE, SAVING_SHARE, report_steps
from kerasrepr.training.task import Task

log = logging.getLogger(__name__)

MOST_MINUTES = 365 * 24 * 60
LEAST_STEPS = 20
AMPLE_EPOCHS, AMPLE_IMAGES = 24, 1_000_000
"""A budget that allows more than either has no need of the savings that suit a short run."""
TIMING_SHARE = 0.025
"""Of the budget, for timing steps, and half as much for timing the scoring."""
TIMING_SECONDS = 60
"""The most that is spent on that."""
CLOSING_SECONDS = 2.0
"""For the plot, the records and the end of the process."""

_NOMINAL_EPOCHS = 1000  # of the rehearsal's recipe: so many that a stage's share of them is not rounded


@dataclass(frozen=True)
class Budget:
    """A length of time that began at `started`, on the clock of `time.monotonic`."""

    minutes: float
    started: float

    def __post_init__(self) -> None:
        if not 0 < self.minutes <= MOST_MINUTES:
            raise InputError(f"minutes must be above 0 and at most a year's worth, not {self.minutes}.")

    @property
    def left(self) -> float:
        return 60 * self.minutes - (time.monotonic() - self.started)

    @property
    def timing_seconds(self) -> float:
        return min(TIMING_SHARE * 60 * self.minutes, TIMING_SECONDS)


@dataclass(frozen=True)
class StageTimes:
    """What one stage costs.

    Attributes:
        share: Its epochs, over those of the run.
        images: In one of its epochs.
        batch_size: Its own.
        step_seconds: In each of its forms.
        validation_seconds: At each report, if the stage has a validation of its own.
    """

    share: float
    images: int
    batch_size: int
    step_seconds: dict[Form, float]
    validation_seconds: float | None

    def seconds(self, run: Recipe, usual_validation: float, saving_seconds: float) -> float:
        recipe = replace(run, epochs=self.share * run.epochs, batch_size=self.batch_size)
        parts = phases(recipe, recipe.steps(self.images))
        training = sum(len(steps) * self.step_seconds[form] for form, steps in parts)
        reports = len(report_steps(recipe, self.images))
        saving = reports * saving_seconds
        if saving_seconds >= QUICK_SAVE:
            saving = min(saving, saving_seconds + SAVING_SHARE * training)
        validation = usual_validation if self.validation_seconds is None else self.validation_seconds
        return training + reports * validation + saving


@dataclass
class Rehearsal(Task):
    """A task whose stages only take a few steps, to time them. It spoils its model, and writes nothing.

    Attributes:
        timing_seconds: To spend on each stage's steps.
        stages: What those that have been rehearsed cost.
        repeated_seconds: Spent on steps and validation, of which the real run will do more or less.
    """

    timing_seconds: float = 0.0
    stages: list[StageTimes] = field(default_factory=list)
    repeated_seconds: float = 0.0

    def fit(
        self, title: str = "", validate: Callable[[], dict[str, float]] | None = None, **stage: Any
    ) -> None:
        whole: Stage = self.stage(**stage)
        step_seconds, spent = timing.time_steps(whole, self.devices, self.precision, self.timing_seconds)
        validation = None if validate is None else timing.time_call(validate)
        share = whole.recipe.epochs / self.recipe.epochs
        self.stages.append(StageTimes(share, whole.images, whole.recipe.batch_size, step_seconds, validation))
        self.repeated_seconds += spent + 2 * (validation or 0)


def with_affordable_size(request: Request, images: ImageSet, budget: Budget) -> Request:
    """Shrink the input of a new network if scoring alone would take over a fifth of the budget."""
    settings, side = request.settings, request.settings.image_size
    if (
        side is None or settings.architecture == "lenet5"
    ):  # weights bring their size, and LeNet-5 pads to its own
        return request
    # The small-image forms do more work for each pixel, so a network keeps its form.
    least = max(side // 2, LEAST_SIDE if side < SMALL_BELOW else SMALL_BELOW)
    splits = np.full(len(images), "train") if images.splits is None else images.splits
    scored = np.sum(splits != "train") + ("val" not in splits) * np.sum(splits == "train") / 10
    model, _ = request.build(images, settings.resolve_recipe(images, request.devices, request.changes))
    per_image = timing.time_network(model, request.precision)
    (share,) = request.devices.cluster.largest([scored * per_image / (60 * budget.minutes)])
    if share <= 0.2 or side <= least:
        return request
    smaller = max(least, 8 * round(side * math.sqrt(0.15 / share) / 8))
    log.info(
        f"At {side} pixels, scoring alone would take {share:.0%} of the time, so the model takes {smaller}."
    )
    return replace(request, settings=replace(settings, image_size=smaller))


def fit_to_budget(prepared: Preparation, budget: Budget, folder: RunFolder) -> Preparation:
    """Return the run with the longest recipe that ends in time, scoring included."""
    request, training = prepared.request, prepared.images("train")
    fitted = _fitted(prepared, budget, folder, pressed=True)
    epochs = fitted.recipe.epochs
    ample = epochs > AMPLE_EPOCHS or epochs * len(training) > AMPLE_IMAGES
    if ample and request.recipe(training, epochs) != fitted.recipe:
        return _fitted(fitted, budget, folder, pressed=False)
    return fitted


def _fitted(prepared: Preparation, budget: Budget, folder: RunFolder, pressed: bool) -> Preparation:
    request, training, began = prepared.request, prepared.images("train"), time.monotonic()
    nominal = request.recipe(training, _NOMINAL_EPOCHS, pressed)
    rehearsal = replace(prepared, recipe=nominal).task(Rehearsal, folder, math.inf)
    rehearsal.timing_seconds = budget.timing_seconds
    with request.devices.scope(), _quiet():
        model = request.method.train(rehearsal)
    # The run will compile, and do a method's work between its stages, as the rehearsal did.
    setup = time.monotonic() - began - rehearsal.repeated_seconds
    scoring_setup, per_image = timing.time_scoring(
        model, training, request.precision, budget.timing_seconds / 2
    )
    saving = timing.time_saving(model)
    prepared = prepared.with_recipe(prepared.recipe)

    scoring = 2 * scoring_setup + rehearsal.scored * per_image  # validation is compiled too
    validation = len(rehearsal.validation.images) * per_image

    def seconds(epochs: float) -> float:
        stages = sum(
            stage.seconds(replace(nominal, epochs=epochs), validation, saving) for stage in rehearsal.stages
        )
        return setup + stages + saving + scoring + CLOSING_SECONDS

    least = LEAST_STEPS * nominal.batch_size / len(training)
    left, largest = budget.left, request.devices.cluster.largest
    (missing,) = largest([seconds(least) - left])
    if missing > 0:
        shortest_run = 60 * budget.minutes + missing
        needed = math.ceil(1.25 * shortest_run / 6) / 10
        raise InputError(
            f"--minutes {budget.minutes:g} is too short: with starting and scoring, the shortest run takes "
            f"about {duration(shortest_run)}. Give --minutes {needed:g} or more, or a smaller "
            "--image-size."
        )
    epochs = -largest([-_longest(seconds, least, left)])[0]  # the slowest worker's
    return replace(prepared, recipe=request.recipe(training, epochs, pressed))


def _longest(seconds: Callable[[float], float], least: float, left: float) -> float:
    """Return the most epochs that take no longer than `left`, to three digits."""
    low, high = least, 2 * least
    while seconds(high) <= left:
        low, high = high, 2 * high
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if seconds(middle) <= left else (low, middle)
    return float(f"{low:.3g}")


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back a method's remarks, which it will make again in the real run."""
    logger = logging.getLogger("kerasrepr")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
