"""Classifying image files."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import keras
import numpy as np

from kerasrepr.data import ImageSet, find_images
from kerasrepr.data.imageset import read_file
from kerasrepr.errors import InputError
from kerasrepr.evaluation.submission import has_ilsvrc_classes, write_submission
from kerasrepr.evaluation.support import with_support
from kerasrepr.files import StrPath
from kerasrepr.inference.outputs import classifier_info
from kerasrepr.inference.predictor import Predictor
from kerasrepr.inference.reading import Reader
from kerasrepr.models import load_model
from kerasrepr.models.precision import choose_precision
from kerasrepr.scoring import rank

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Guess:
    """A class, its place among the model's outputs, and its probability."""

    label: str
    index: int
    probability: float


@dataclass(frozen=True, slots=True)
class Prediction:
    """The answer for one file.

    Attributes:
        path: The file.
        predictions: The decision, and then the next likeliest classes. Empty if the file is unreadable.
        error: Why it is unreadable, or None.
    """

    path: str
    predictions: tuple[Guess, ...] = ()
    error: str | None = None

    @property
    def label(self) -> str:
        """The decision. For an unreadable file this raises the error."""
        if self.error:
            raise InputError(self.error)
        return self.predictions[0].label

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def predict(
    model: StrPath | keras.Model,
    paths: Iterable[StrPath] | StrPath,
    *,
    top: int = 5,
    crops: str = "center",
    precision: str = "float32",
    submission: StrPath | None = None,
    support: StrPath | ImageSet | None = None,
) -> list[Prediction]:
    """Classify files, and the images under folders. An unreadable file does not stop the others.

        predict("runs/alexnet", "photo.jpg")[0].label

    Args:
        model: A run or study folder, a `.keras` file, `architecture.tag` or a model.
        paths: One file or folder, or several.
        top: How many classes to return for each.
        crops: "center", "ten", "dense", "multiscale" or "144".
        precision: "float32" answers as the exported model does. "auto" is the fastest for the hardware,
            and may decide a near tie the other way.
        submission: Also write this file in ILSVRC's format. The model must have ILSVRC's classes.
        support: A few labelled examples, whose classes take the place of the model's own.
    """
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}.")
    files = find_images(paths)
    loaded = load_model(model) if support is None else with_support(model, support)
    info = classifier_info(loaded)
    if submission is not None and not has_ilsvrc_classes(info):
        raise InputError("A submission needs a model with the 1,000 classes of ILSVRC-2012.")
    if len(files) >= 1000 and precision == "float32" != choose_precision(info.precision):
        log.info("--precision auto is quicker on this hardware, and may decide a near tie the other way.")
    reader = Reader(files, read_file, skip_unreadable=True)
    found, kept = {}, max(top, 5)  # a submission has five classes, whatever `top` is
    for rows, batch in Predictor(loaded, crops, precision).stream(reader, "Predicting"):
        for row, values, ranked in zip(rows, batch, rank(batch, info.threshold, kept).tolist(), strict=True):
            found[row] = tuple(Guess(info.class_names[at], at, float(values[at])) for at in ranked)
    if submission is not None:
        reader.require_all("cannot be read, and a submission needs a line for every image.")
        best = np.array([[guess.index for guess in guesses[:5]] for guesses in found.values()])
        write_submission(submission, files, best, info)
    return [
        Prediction(path, found.get(row, ())[:top], reader.unreadable.get(row))
        for row, path in enumerate(files)
    ]


def probabilities(
    model: keras.Model, images: ImageSet, crops: str = "center", precision: str = "auto"
) -> np.ndarray:
    """Return (images, classes) probabilities, in the order of the model's own classes."""
    return Predictor(model, crops, precision)(images)
