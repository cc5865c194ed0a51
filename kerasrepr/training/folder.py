"""The run folder."""

import csv
import errno
import json
import logging
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

import keras
import numpy as np

import kerasrepr
from kerasrepr.data.imageset import SPLITS
from kerasrepr.data.pixel_range import parse_pixel_range
from kerasrepr.errors import InputError
from kerasrepr.files import atomic, claim, read_record, write_csv, write_json
from kerasrepr.info import PixelRange
from kerasrepr.models.loading import MODEL_FILE
from kerasrepr.reports.curves import plot_curves
from kerasrepr.training.material import Material
from kerasrepr.training.recipe import Recipe
from kerasrepr.training.settings import Settings
from kerasrepr.training.target import Target
from kerasrepr.training.tensorboard import scalar_logger

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
PLOT_SECONDS = 30

_RESULTS = ("checkpoint.npz", MODEL_FILE, "history.csv", "curves.png")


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
    """Reads and writes the files of one run. Each appears whole or not at all.

    Only the chief of a cluster `writes`.
    """

    def __init__(self, path: Path, tensorboard: bool = False, writes: bool = True) -> None:
        self.path, self.writes = path, writes
        self._record = path / "run.json"
        self._log_row = scalar_logger(path / "tensorboard") if tensorboard and writes else None
        self._plotted = time.monotonic()
        self._locked: set[Path] = set()

    def claim(self) -> AbstractContextManager[None]:
        return claim(self.path) if self.writes else nullcontext()

    def checkpoint(self, stage: int = 1) -> Path:
        return self.path / ("checkpoint.npz" if stage == 1 else f"checkpoint-{stage}.npz")

    def drop_checkpoints(self) -> None:
        for path in self.path.glob("checkpoint*.npz"):
            path.unlink()

    def stored(self, resume: bool) -> dict[str, Any] | None:
        """Return the record of the run to continue, or None if there is nothing here to lose."""
        present = {name for name in (*_RESULTS, "split.csv", "run.json") if (self.path / name).exists()}
        present |= {"checkpoint.npz" for _ in self.path.glob("checkpoint-*.npz")}  # a later stage's
        if not present:
            return None
        if "run.json" not in present:
            raise InputError(f"{self.path} holds {min(present)}, which a run would overwrite. Change --out.")
        record = read_record(self._record, FORMAT_VERSION)
        if present.isdisjoint(_RESULTS):
            return None
        if not resume:
            raise InputError(f"{self.path} already holds a run. Continue it with --resume, or change --out.")
        return record

    def resumed_recipe(
        self,
        stored: Mapping[str, Any],
        settings: Settings,
        options: Mapping[str, Any],
        changes: Mapping[str, Any],
    ) -> Recipe:
        """Return the stored recipe, whatever the hardware is now. Refuse other settings, or any change."""
        self._require_same(stored["settings"], asdict(settings))
        self._require_same(stored.get("options", {}), json.loads(json.dumps(options)))
        recipe = Recipe().changed(stored["recipe"])
        self._require_same(asdict(recipe), asdict(recipe.changed(changes)))
        return recipe

    def resumed_pixel_range(
        self, stored: Mapping[str, Any], asked: str | Sequence[float] | None
    ) -> PixelRange | None:
        """Return the range that the run began with, and refuse another."""
        began = parse_pixel_range(stored.get("pixel_range") or "each")
        if asked is not None:
            given = parse_pixel_range(asked)
            self._require_same({"pixel_range": began or "each"}, {"pixel_range": given or "each"})
        return began

    def resumed_splits(self, stored: Mapping[str, Any], data: Material) -> dict[str, np.ndarray] | None:
        """Refuse other images, and return the splits that the run began with, if it lists their digests.

        Dividing the images again need not give them: which count as copies can change with a release.
        """
        if not data.matches(stored["data"]["fingerprint"]):
            raise InputError(
                f"The images or labels differ from those that the run in {self.path} began with "
                f"({stored['data']['source']}; see its split.csv). Give the same --data, or change --out."
            )
        if not data.digests[0] or not (table := self.path / "split.csv").exists():
            return None
        names, rows_of = list(map(_letters, data.images.class_names)), defaultdict(list)
        for row in reversed(range(len(data.images))):
            rows_of[data.digests[row], names[data.images.labels[row]]].append(row)
        splits: dict[str, list[int]] = {split: [] for split in SPLITS}
        with table.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            try:
                for line in (line for line in csv.DictReader(file) if line["split"] != "target"):
                    splits[line["split"]].append(rows_of[line["digest"], _letters(line["label"])].pop())
            except (LookupError, AttributeError, csv.Error):
                splits = {}
        if {split: len(rows) for split, rows in splits.items()} != stored["data"]["images"]:
            raise InputError(f"{table} is damaged. Restore it, or move it away to divide the images again.")
        return {split: np.array(rows, int) for split, rows in splits.items()}

    def require_same_inputs(self, stored: Mapping[str, Any], record: Mapping[str, Any]) -> None:
        for name in ("teacher", "target"):
            if name in record and stored[name]["fingerprint"] != record[name]["fingerprint"]:
                raise InputError(
                    f"The {name} differs from the one that the run in {self.path} began with "
                    f"({stored[name]['source']}). Give the same --{name}, or change --out."
                )

    def _require_same(self, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        for name, value in given.items():
            if stored.get(name) != value:
                raise InputError(
                    f"The run in {self.path} has {name} {stored.get(name)!r}, not {value!r}. "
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
        whole = {"format_version": FORMAT_VERSION, **record, "versions": versions}
        if not self.writes:
            return whole
        write_json(self._record, whole)
        return read_record(self._record, FORMAT_VERSION)

    def write_split(self, data: Material, splits: Mapping[str, np.ndarray], target: Target | None) -> None:
        images = data.images
        rows: Iterable[tuple[str, ...]] = (
            (images.paths[row], images.class_names[images.labels[row]], split, data.digests[row])
            for split, chosen in splits.items()
            for row in chosen.tolist()
        )
        if target:
            files = zip(target.pixels.images.paths[target.rows], target.digests, strict=True)
            rows = chain(rows, ((path, "", "target", digest) for path, digest in files))
        if self.writes:
            write_csv(self.path / "split.csv", ("path", "label", "split", "digest"), rows)

    def report(self, history: list[dict[str, float]]) -> None:
        """Record a new row of history. The plot, which is slow to draw, follows now and then."""
        self.write_history(history, plot=time.monotonic() - self._plotted > PLOT_SECONDS, final=False)
        if self._log_row:
            self._log_row(history[-1])

    def write_history(self, history: list[dict[str, float]], plot: bool, final: bool = True) -> None:
        if not self.writes:
            return
        names = list(dict.fromkeys(name for row in history for name in row))
        rows = [[round(row[name], 5) if name in row else "" for name in names] for row in history]
        self._update(self.path / "history.csv", lambda path: write_csv(path, names, rows), final)
        if plot:
            self._update(self.path / "curves.png", lambda path: plot_curves(history, path), final)
            self._plotted = time.monotonic()

    def _update(self, path: Path, write: Callable[[Path], None], final: bool) -> None:
        """Rewrite a file that people watch. On Windows and its shares, opening it can lock it."""
        try:
            write(path)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY):
                raise
            if final:
                others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
                write(beside := next(other for other in others if not other.exists()))
                log.warning(f"{path} could not be replaced, so the final one is {beside}.")
            elif path not in self._locked:
                self._locked.add(path)
                log.warning(
                    f"{path} cannot be updated. If another program has it open, close it. Training goes on."
                )

    def write_model(self, model: keras.Model) -> None:
        if self.writes:
            with atomic(self.path / MODEL_FILE) as staged:
                model.save(staged)


def _letters(label: str) -> str:
    """Return a label as it compares with its cell, which `write_csv` may have quoted or escaped."""
    return label.encode(errors="backslashreplace").decode().lstrip("'")
