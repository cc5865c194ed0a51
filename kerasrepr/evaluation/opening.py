"""Opening the classifier that a command works with."""

from typing import TYPE_CHECKING

from kerasrepr.data import Data
from kerasrepr.inference.exports import Exported
from kerasrepr.inference.opening import Model, open_keras, open_model

if TYPE_CHECKING:
    import keras


def open_classifier(model: Model, support: Data | None) -> "keras.Model | Exported":
    """Return the model itself, or with a `support` its classifier of those classes."""
    if support is None:
        return open_model(model)
    loaded = open_keras(model, "--support")
    from kerasrepr.evaluation.support import with_support

    return with_support(loaded, support)
