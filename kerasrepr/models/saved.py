"""Opening a `.keras` file, or the one in a run or study folder."""

import re
import zipfile
from pathlib import Path
from weakref import WeakKeyDictionary

import keras

from kerasrepr.errors import InputError
from kerasrepr.files import StrPath

MODEL_FILE = "model.keras"

_ORIGINS: WeakKeyDictionary[keras.Model, Path] = WeakKeyDictionary()


def read_saved(place: StrPath) -> keras.Model:
    """Return the model as it was saved, without its optimizer. No code in the file is run."""
    path = _model_file(Path(place).expanduser())
    with path.open("rb") as file:  # a file that cannot be opened is not a damaged one
        whole = zipfile.is_zipfile(file)
    if not whole:
        raise InputError(f"{path} is damaged or cut short: it is not a whole Keras file. Copy it again.")
    try:
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except MemoryError:
        raise
    except Exception as error:  # Keras wraps the cause in errors of many kinds, with the whole config
        raise InputError(f"{path} {_fault(str(error))}") from error
    _ORIGINS[model] = path.resolve()
    return model


def origin(model: keras.Model) -> Path | None:
    """Return the file that a model, or the one that it is a copy of, was read from."""
    return _ORIGINS.get(model)


def keep_origin(copy: keras.Model, model: keras.Model) -> keras.Model:
    """Return a model's copy, which has learned from the images that the model's folder lists."""
    if model in _ORIGINS:
        _ORIGINS[copy] = _ORIGINS[model]
    return copy


def _model_file(place: Path) -> Path:
    if not place.exists():
        raise InputError(
            f"There is no model at {place}. Give a run folder, a .keras file or architecture.tag."
        )
    if not place.is_dir():
        if place.suffix != ".keras":
            raise InputError(
                f"{place} is not a .keras file. Weights alone need their architecture, "
                "as in kerasrepr.models.ResNet18(weights=FILE).save('model.keras')."
            )
        return place
    if (place / MODEL_FILE).is_file():
        return place / MODEL_FILE
    if (place / "run.json").exists() or any(place.glob("checkpoint*")):
        raise InputError(f"The run in {place} has not finished. Repeat its `kerasrepr train` with --resume.")
    raise InputError(f"{place} holds no {MODEL_FILE}. Give the folder of a finished run or study.")


def _fault(message: str) -> str:
    if "safe_mode" in message:
        return "holds Python code, such as a Lambda layer, which is never run. Save it with ordinary layers."
    if missing := re.search(r"Could not locate (?:class|function) '(\w+)'", message):
        return f"needs {missing[1]}, which Keras and kerasrepr lack. Load it in Python, and pass the model."
    return f"is damaged, or was saved by a later Keras: {message.strip().partition(chr(10))[0][:160]}"
