"""Telling which of the images being scored trained the model."""

import csv
import re
from pathlib import Path

import keras

from kerasrepr.data.audit import digest
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath
from kerasrepr.info import ModelInfo
from kerasrepr.models.loading import MODEL_FILE

_IMAGENET_TRAINING_FILE = re.compile(r"(^|[/\\])n\d{8}_\d+\.\w+$")


class TrainingSet:
    """What can be known of a model's training images.

    A run or study folder lists their digests in `split.csv`. ImageNet's are known by their file names.
    """

    def __init__(self, model: StrPath | keras.Model, info: ModelInfo) -> None:
        self._imagenet = info.pretrained_on == "imagenet"
        self._digests = (
            set() if isinstance(model, keras.Model) else _training_digests(Path(model).expanduser())
        )

    @property
    def by_content(self) -> bool:
        """Whether `holds` looks at the file's bytes."""
        return any(self._digests)

    def holds(self, path: str, data: bytes) -> bool:
        if self._imagenet and _IMAGENET_TRAINING_FILE.search(path):
            return True
        return bool(self._digests) and digest(data) in self._digests


def _training_digests(model: Path) -> set[str]:
    table = (model.parent if model.name == MODEL_FILE else model) / "split.csv"
    if not table.is_file():
        return set()
    with table.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        try:
            return {row["digest"] for row in csv.DictReader(file) if row["split"] in ("train", "target")}
        except (KeyError, csv.Error) as error:
            raise InputError(
                f"{table} is damaged. Restore it, or move it away to go on without it."
            ) from error
