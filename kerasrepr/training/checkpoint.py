"""One file that holds all of a run's state: weights, optimizer, dropout seeds, step and history."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from kerasrepr.errors import InputError
from kerasrepr.files import atomic

FORMAT_VERSION = 1


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(path: Path, variables: list[keras.Variable], position: Position) -> None:
    """Replace the checkpoint. If any value is not finite, raise `FloatingPointError` and keep the old one."""
    header = json.dumps({"format_version": FORMAT_VERSION, "position": asdict(position)})
    with atomic(path) as staged, zipfile.ZipFile(staged, "w") as archive:
        archive.writestr("header.json", header)
        for index, variable in enumerate(variables):
            value = variable.numpy()
            if not np.isfinite(value).all():
                raise FloatingPointError(variable.path)
            with archive.open(f"{index}.npy", "w", force_zip64=True) as file:
                np.save(file, value)


def load_checkpoint(path: Path, variables: list[keras.Variable]) -> Position:
    """Restore the variables, and return where their run stood."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("header.json"))
            if header["format_version"] > FORMAT_VERSION or len(archive.namelist()) != len(variables) + 1:
                raise ValueError("it is of another model or a later release")
            for index, variable in enumerate(variables):
                with archive.open(f"{index}.npy") as file:
                    variable.assign(np.load(file, allow_pickle=False))
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise InputError(
            f"The checkpoint {path} is damaged ({error}). Restore a copy, or start again with another --out."
        ) from error
    return Position(**header["position"])
