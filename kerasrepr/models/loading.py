"""Opening a MODEL: a run or study folder, a `.keras` file, or published weights."""

from pathlib import Path

import keras

from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.models.registry import get_architecture
from kerasrepr.weights.catalogue import CATALOGUE

MODEL_FILE = "model.keras"


def load_model(model: StrPath | keras.Model) -> keras.Model:
    """Return a float32 model, from a run or study folder, a `.keras` file or `architecture.tag`."""
    if isinstance(model, keras.Model):
        return model
    if str(model) in CATALOGUE:
        return get_architecture(CATALOGUE[str(model)].architecture)(weights=str(model))
    path = Path(model, MODEL_FILE) if Path(model).is_dir() else Path(model)
    if not path.is_file():
        raise InputError(f"There is no model at {path}.")
    return keras.saving.load_model(path, compile=False, safe_mode=True)
