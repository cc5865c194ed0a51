"""The run folder."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

import kerasrepr
from kerasrepr.data import ImageSet
from kerasrepr.errors import InputError
from kerasrepr.files import atomic, read_record, write_csv, write_json
from kerasrepr.models.loading import MODEL_FILE
from kerasrepr.reports.curves import plot_curves

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        folder: Where it is. `load_model` takes this.
        record: The content of its `run.json`.
    """

    folder: Path
    record: dict[str, Any]

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        """The centre-crop scores of the splits "val" and, if the source has one, "test"."""
        return dict(self.record["results"])


class RunFolder:
    """Reads and writes the files of one run. Each appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.npz"
        self._record = path / "run.json"

    def stored(self, resume: bool) -> dict[str, Any] | None:
        """Return the record of the run to continue, or None if there is nothing here to lose."""
        if not any((self.path / name).exists() for name in (self.checkpoint.name, MODEL_FILE, "history.csv")):
            return None
        if not self._record.exists():
            raise InputError(f"{self.path} holds other results, which a run would overwrite. Change --out.")
        if not resume:
            raise InputError(f"{self.path} already holds a run. Continue it with --resume, or change --out.")
        return read_record(self._record, FORMAT_VERSION)

    def require_same(self, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        """Refuse to continue a run under other settings."""
        for name, value in given.items():
            if stored[name] != value:
                raise InputError(
                    f"The run in {self.path} has {name} {stored[name]!r}, not {value!r}. "
                    "Resume it with the options that started it, or change --out."
                )

    def write_record(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Write `run.json`, and return it as it reads back."""
        versions = {
            "kerasrepr": kerasrepr.__version__,
            "keras": keras.__version__,
            "backend": keras.backend.backend(),
            "python": platform.python_version(),
        }
        write_json(self._record, {"format_version": FORMAT_VERSION, **record, "versions": versions})
        return read_record(self._record, FORMAT_VERSION)

    def write_split(self, images: ImageSet, digests: np.ndarray, splits: Mapping[str, np.ndarray]) -> None:
        rows = (
            (images.paths[row], images.class_names[images.labels[row]], split, digests[row])
            for split, chosen in splits.items()
            for row in chosen.tolist()
        )
        write_csv(self.path / "split.csv", ("path", "label", "split", "digest"), rows)

    def write_history(self, history: list[dict[str, float]], plot: bool) -> None:
        rows = ([round(value, 5) for value in row.values()] for row in history)
        write_csv(self.path / "history.csv", list(history[0]), rows)
        if plot:
            plot_curves(history, self.path / "curves.png")

    def write_model(self, model: keras.Model) -> None:
        with atomic(self.path / MODEL_FILE) as staged:
            model.save(staged)
