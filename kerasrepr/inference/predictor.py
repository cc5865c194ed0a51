"""Running a model over any number of images, in constant memory."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.data.parallel import threaded_map
from kerasrepr.errors import InputError, unknown
from kerasrepr.files import StrPath
from kerasrepr.inference.outputs import as_probabilities, image_info
from kerasrepr.inference.reading import Picture, Reader, pixels_of
from kerasrepr.inference.runner import Runner
from kerasrepr.inference.views import WHOLE_IMAGE, check_crops, views
from kerasrepr.models import load_model
from kerasrepr.models.graph import cut, upright
from kerasrepr.models.heads import POOLINGS
from kerasrepr.models.inference import for_inference
from kerasrepr.models.precision import choose_precision

Views = list[np.ndarray]


class Predictor:
    """A model that is loaded and compiled once, and then gives one row for each image that it is shown.

        predictor = Predictor("runs/alexnet", crops="ten")
        predictor(["cat.jpg", "dog.jpg"])  # (2, classes), in the order of predictor.class_names

    Args:
        model: A run or study folder, a `.keras` file, `architecture.tag` or a model, which is copied.
        crops: "center", "ten", "dense", "multiscale" or "144". A row is the mean over these views.
        precision: "auto", "float32", "bfloat16" or "float16".
        layer: Give this layer's output, in place of the probabilities.
        pooling: With `layer`, "avg" or "max" reduces a feature map to one value per channel.

    Attributes:
        info: The model's resize rule, classes and threshold.
        precision: What "auto" came to.
    """

    def __init__(
        self,
        model: StrPath | keras.Model,
        crops: str = "center",
        precision: str = "auto",
        *,
        layer: str | None = None,
        pooling: str | None = None,
    ) -> None:
        if pooling not in (None, *POOLINGS):
            raise unknown("pooling", str(pooling), POOLINGS)
        if pooling and layer is None:
            raise InputError("Pooling reduces a layer's output. Name the layer too.")
        if layer is not None and crops != "center":
            raise InputError("A layer is read from one view of each image. Leave out crops.")
        network = load_model(model)
        self.info, self.crops, self._layer = image_info(network), crops, layer
        check_crops(crops, self.info.rule)
        if layer is not None:
            network = upright(cut(network, layer))
            if pooling and len(network.output.shape) == 4:
                network = keras.Model(network.input, POOLINGS[pooling]()(network.output))
        self.precision = choose_precision(self.info.precision if precision == "auto" else precision)
        self._runner = Runner(_prepared(network, crops, self.precision))
        self.batch_size = self._runner.batch_size(*self.info.rule.crop)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.info.class_names

    def __call__(self, images: ImageSet | Iterable[Picture] | Picture) -> np.ndarray:
        """Return a row for each of an image set, of files or of uint8 RGB arrays, in their order."""
        if isinstance(images, ImageSet):
            batches = [rows for _, rows in self.stream(Reader(images.paths, images.read), "Scoring")]
        else:
            single = isinstance(images, str | os.PathLike) or getattr(images, "ndim", None) == 3
            pictures: Any = [images] if single else images
            pixel_range = self.info.pixel_range
            views = threaded_map(lambda picture: [self.views(pixels_of(picture, pixel_range))], pictures)
            batches = [rows for _, (rows,) in run_all([self], enumerate(views))]
        if not batches:
            raise InputError("There are no images to run the model on.")
        return np.concatenate(batches)

    def stream(self, reader: Reader, description: str) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield the indices and rows of the readable images, a batch at a time."""
        images = reader.map(
            lambda index, data, image: (index, [self.views(image)]), description, self.info.pixel_range
        )
        return ((indices, rows) for indices, (rows,) in run_all([self], images))

    def views(self, image: np.ndarray) -> Views:
        return views(image, self.info, self.crops)

    def rows(self, images: Sequence[Views]) -> np.ndarray:
        """Return the mean answer to each image's `views`."""
        every = [view for image in images for view in image]
        by_shape = defaultdict(list)
        for index, view in enumerate(every):
            by_shape[view.shape[:2]].append(index)
        found: dict[int, np.ndarray] = {}
        for shape, indices in by_shape.items():
            parts = max(round(len(indices) / self._runner.batch_size(*shape)), 1)  # no tiny last batch
            batches = self._runner.batches((every[at] for at in indices), math.ceil(len(indices) / parts))
            found.update(zip(indices, np.concatenate(list(map(self._answers, batches))), strict=True))
        ordered = np.stack([found[index] for index in range(len(every))])
        return ordered.reshape(len(images), -1, *ordered.shape[1:]).mean(axis=1)

    def _answers(self, outputs: Any) -> np.ndarray:
        return as_probabilities(outputs, self.info.logits) if self._layer is None else np.asarray(outputs)


class EmbeddingPredictor(Predictor):
    """For a model with a second output, its embedding. That follows the probabilities in each row."""

    def _answers(self, outputs: Any) -> np.ndarray:
        probabilities, vectors = outputs
        vectors = vectors.mean(axis=(1, 2)) if vectors.ndim == 4 else vectors
        return np.concatenate([super()._answers(probabilities), vectors], axis=1)


def _prepared(model: keras.Model, crops: str, precision: str) -> keras.Model:
    if crops not in WHOLE_IMAGE:
        return for_inference(model, precision)
    try:
        return for_inference(model, precision, any_size=True)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--crops {crops} needs a model that can take larger images, and this one has a layer of fixed "
            "size, such as a DAP head. Use ten or 144."
        ) from error


def run_all(
    predictors: Sequence[Predictor], images: Iterable[tuple[int, Sequence[Views]]]
) -> Iterator[tuple[list[int], list[np.ndarray]]]:
    """Take each image's index and its views for every predictor. Yield batches of indices and answers."""
    waiting: dict[int, Sequence[Views]] = {}

    def answers() -> tuple[list[int], list[np.ndarray]]:
        by_predictor = zip(*waiting.values(), strict=True)
        return list(waiting), [run.rows(own) for run, own in zip(predictors, by_predictor, strict=True)]

    for index, image in images:
        waiting[index] = image
        if any(len(waiting) * len(own) >= run.batch_size for run, own in zip(predictors, image, strict=True)):
            yield answers()
            waiting.clear()
    if waiting:
        yield answers()
