"""Saying how long a run will take, from its first steps."""

import logging
from collections.abc import Sequence

import keras

from kerasrepr.data.wording import duration
from kerasrepr.training.resizing import arithmetic

log = logging.getLogger(__name__)

WATCH_SECONDS = 1.0
FIXED_SHARE = 0.12
"""About this much of a full step does not shrink with the images: the optimizer's, mostly."""


class Forecast:
    """The work that is left, counted in steps like the first.

    Args:
        model: The whole model.
        parts: Each form of it that has yet to train, with its steps.
        scored_batches: The batches that will be validated or scored. Each costs about a third of a step.
    """

    def __init__(
        self, model: keras.Model, parts: Sequence[tuple[keras.Model, range]], scored_batches: float
    ) -> None:
        whole = arithmetic(model)
        costs = [FIXED_SHARE + (1 - FIXED_SHARE) * arithmetic(twin) / whole for twin, _ in parts]
        training = sum(cost * len(steps) for cost, (_, steps) in zip(costs, parts, strict=True))
        self._end = parts[0][1].start + (training + scored_batches * (1 - FIXED_SHARE) / 3) / costs[0]
        self._first: tuple[int, float] | None = None

    def say(self, step: int, now: float, urgent: bool) -> bool:
        """Note the time after a step. Once enough have passed, say what is left and return True."""
        if self._first is None:  # that step included the compilation
            self._first = None if urgent else (step, now)
            return False
        steps, seconds = step - self._first[0], now - self._first[1]
        if seconds < WATCH_SECONDS and not urgent:
            return False
        log.info(f"This will take about {duration((self._end - step) * seconds / steps)}.")
        return True
