"""Opening a MODEL: a run or study folder, a `.keras` file, or published weights."""

from pathlib import Path

import keras

from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.models.registry import ARCHITECTURES
from kerasrepr.models.saved import MODEL_FILE, read_saved
from kerasrepr.weights.catalogue import find_published, published_for
from kerasrepr.weights.formats import STATE_DICTS


def load_model(model: StrPath | keras.Model) -> keras.Model:
    """Return a model from a run or study folder, a `.keras` file or `architecture.tag`.

    A Vision Transformer's checkpoint is a model too, since its tensors tell its form. A model passes through.
    No code in a file is run.
    """
    if isinstance(model, keras.Model):
        return model
    name, _, tag = str(model).lower().partition(".")
    path = Path(model).expanduser()
    if path.is_file() and path.suffix.lower() in STATE_DICTS:
        return ARCHITECTURES["vit"](weights=path)
    if (
        name not in ARCHITECTURES
        or path.suffix == ".keras"
        or path.is_file()
        or (path / MODEL_FILE).is_file()
    ):
        return read_saved(model)
    if entry := find_published(name, tag):
        return ARCHITECTURES[name](weights=entry.name)
    if path.is_dir():
        return read_saved(model)
    choices = "".join(f"{entry.name}, " for entry in published_for(name))
    problem = f"{name} has no published weights {tag!r}" if tag else f"{name} is an architecture, not a model"
    raise InputError(
        f"{problem}. Give {choices}{'or ' * bool(choices)}the folder of `kerasrepr train {name}`."
    )
