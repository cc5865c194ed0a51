"""An export's version folder: finding its model file, and reading its record."""

import os
from pathlib import Path
from typing import Any

from kerasrepr.errors import InputError
from kerasrepr.files import read_record
from kerasrepr.records.folders import MODEL_FILE

FORMAT_VERSION = 1
RECORD = "assets.extra/kerasrepr.json"

FILES = {"onnx": "model.onnx", "litert": "model.tflite"}
"""The formats that kerasrepr can also run."""


def versions_in(base: Path) -> dict[int, Path]:
    return {int(path.name): path for path in base.iterdir() if path.name.isdecimal()}


def find_export(model: object) -> Path | None:
    """Return the file that runs, if `model` names an export's file, its version or its folder of versions."""
    if not isinstance(model, str | os.PathLike):
        return None
    place = Path(model).expanduser()
    if not place.is_dir():
        return place if place.suffix.lower() in (".onnx", ".tflite") and place.is_file() else None
    if (place / MODEL_FILE).exists():
        return None
    versions = versions_in(place)
    for folder in (place, versions[max(versions)]) if versions else (place,):
        if file := next((folder / name for name in FILES.values() if (folder / name).is_file()), None):
            return file
        if (folder / "saved_model.pb").is_file():
            raise InputError(
                f"{model} is a SavedModel, which is for TensorFlow Serving. Give the run that it came from, "
                "or export that with --format onnx."
            )
    return None


def export_record(file: Path) -> dict[str, Any]:
    """Return the record beside an exported file, or nothing if the file was taken out of its folder."""
    record = file.parent / RECORD
    return read_record(record, FORMAT_VERSION) if record.is_file() else {}
