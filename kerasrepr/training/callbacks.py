"""The user's Keras callbacks, such as an experiment tracker's."""

import math
from collections.abc import Sequence

import keras

from kerasrepr.errors import InputError
from kerasrepr.training.recipe import Recipe

_STEERING = (
    keras.callbacks.BackupAndRestore,
    keras.callbacks.EarlyStopping,
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.SwapEMAWeights,
)


def require_watchers(callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Refuse what is no callback, or would change a run whose plan is stored."""
    for callback in callbacks:
        if not isinstance(callback, keras.callbacks.Callback):
            raise InputError(f"callbacks must be a list of Keras callbacks, and holds {callback!r}.")
        if isinstance(callback, _STEERING):
            raise InputError(
                f"{type(callback).__name__} would steer the run, and callbacks only watch it. Use epochs, "
                "minutes, schedule or resume, or call the model's own `fit`."
            )


class Watchers:
    """Shows callbacks a run as one `fit`, with an epoch for each row of its history.

    The run is really several, one for each stage and image size, and none of their epochs is the run's.
    """

    def __init__(
        self, callbacks: Sequence[keras.callbacks.Callback], model: keras.Model, recipe: Recipe
    ) -> None:
        self.callbacks = keras.callbacks.CallbackList(
            list(callbacks), model=model, epochs=math.ceil(recipe.epochs), steps=None, verbose=0
        )
        self.logs: dict[str, float] = {}

    def __enter__(self) -> None:
        self.callbacks.on_train_begin()

    def report(self, history: list[dict[str, float]]) -> None:
        self.logs = {name: value for name, value in history[-1].items() if name != "epoch"}
        self.callbacks.on_epoch_begin(len(history) - 1)
        self.callbacks.on_epoch_end(len(history) - 1, self.logs)

    def __exit__(self, *error: object) -> None:
        self.callbacks.on_train_end(self.logs)
