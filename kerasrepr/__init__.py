"""Representation learning on large and small image data, with Keras 3.

The names below load on first use, because importing Keras takes seconds.
"""

import gc
import importlib
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kerasrepr.data import load_images as load_images
    from kerasrepr.errors import InputError as InputError
    from kerasrepr.evaluation import evaluate as evaluate
    from kerasrepr.evaluation import features as features
    from kerasrepr.evaluation import predict as predict
    from kerasrepr.explanation import explain as explain
    from kerasrepr.inference import Predictor as Predictor
    from kerasrepr.models import as_backbone as as_backbone
    from kerasrepr.models import as_classifier as as_classifier
    from kerasrepr.models import load_model as load_model
    from kerasrepr.models import with_new_head as with_new_head
    from kerasrepr.smalldata import compare as compare
    from kerasrepr.training import train as train
    from kerasrepr.transfer import study as study

__version__ = "0.2.0"

_HOMES = {
    "InputError": "errors",
    "Predictor": "inference",
    "as_backbone": "models",
    "as_classifier": "models",
    "compare": "smalldata",
    "evaluate": "evaluation",
    "explain": "explanation",
    "features": "evaluation",
    "load_images": "data",
    "load_model": "models",
    "predict": "evaluation",
    "study": "transfer",
    "train": "training",
    "with_new_head": "models",
}
__all__ = list(_HOMES)
_WITHOUT_KERAS = (
    "errors",
    "data",
    "evaluation",
    "inference",
)  # the last two import it for a model that needs it

logging.getLogger(__name__).addHandler(logging.NullHandler())

if "ipykernel" in sys.modules:
    importlib.import_module(f"{__name__}.notebook").show_remarks(logging.getLogger(__name__))

if "keras" in sys.modules:  # Now cheap: register our layers, so that `keras.saving.load_model` finds them.
    importlib.import_module(f"{__name__}.layers")


@contextmanager
def _no_collection() -> Iterator[None]:
    """Searching Keras's modules for garbage, again and again as they load, costs a second."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _no_collection():
        if _HOMES[name] not in _WITHOUT_KERAS:
            importlib.import_module(f"{__name__}.tuning")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
