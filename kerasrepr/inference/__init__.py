"""Running a model on images: reading them, cutting their views, and batching.

Only `runner` imports Keras, so that an export runs without it.
"""

from typing import TYPE_CHECKING, Any

from kerasrepr import onednn
from kerasrepr.inference.predictor import Predictor

if TYPE_CHECKING:
    from kerasrepr.inference.runner import Runner

__all__ = ["Predictor", "Runner"]

onednn.turn_on()  # now, since the program may import Keras before we do


def __getattr__(name: str) -> Any:
    if name != "Runner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kerasrepr.inference.runner import Runner

    return Runner
