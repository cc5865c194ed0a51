"""Running a model over any number of images, in constant memory."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kerasrepr.data import Images, ImageSet, is_path, list_images
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.pictures import Intake, Picture, is_picture, pixels_of
from kerasrepr.data.sources.frames import is_frame
from kerasrepr.data.sources.memory import examples
from kerasrepr.errors import InputError
from kerasrepr.inference.batching import BatchRunner
from kerasrepr.inference.exports import Exported
from kerasrepr.inference.opening import Model, open_keras, open_model
from kerasrepr.inference.outputs import as_probabilities, image_info
from kerasrepr.inference.reading import Reader
from kerasrepr.inference.views import WHOLE_IMAGE, check_crops, views

Views = list[np.ndarray]


class Predictor:
    """A model that is loaded and compiled once, and then gives one row for each image that it is shown.

        predictor = Predictor("runs/alexnet", crops="ten")
        predictor(["cat.jpg", "dog.jpg"])  # (2, classes), in the order of predictor.class_names

    Args:
        model: A run or study folder, a `.keras` file, `architecture.tag`, an ONNX or LiteRT export, or a
            model, which is copied.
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
        model: "Model | Exported",
        crops: str = "center",
        precision: str = "auto",
        *,
        layer: str | None = None,
        pooling: str | None = None,
    ) -> None:
        if pooling and layer is None:
            raise InputError("Pooling reduces a layer's output. Name the layer too.")
        if layer is not None and crops != "center":
            raise InputError("A layer is read from one view of each image. Leave out crops.")
        network = open_model(model) if layer is None else open_keras(model, "Reading a layer")
        self.info, self.crops, self._layer = image_info(network), crops, layer
        check_crops(crops, self.info.rule)
        self._runner: BatchRunner
        if isinstance(network, Exported):
            _check_export(network, crops, precision)
            self._runner, self.precision = network, network.precision
        else:
            from kerasrepr.inference.runner import prepared

            self._runner, self.precision = prepared(network, crops, precision, layer, pooling)
        self.batch_size = self._runner.batch_size(*self.info.rule.crop)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.info.class_names

    def __call__(self, images: Images) -> np.ndarray:
        """Return a row for each image, in their order. They are given as to `predict`."""
        if is_picture(images) and not (is_path(images) and Path(images).is_dir()):
            intake = Intake("the image")
            picture = intake.take(images, "The image")
            intake.check_scale()
            return self.rows([self.views(pixels_of(picture, self.info.pixel_range))])
        if isinstance(images, ImageSet) or is_path(images) or is_frame(images):
            listed = list_images(images)
            batches = [rows for _, rows in self.stream(Reader(listed.paths, listed.read), "Scoring")]
        else:
            batches = [rows for _, (rows,) in run_all([self], enumerate(self._views_of_each(images)))]
        if not batches:
            raise InputError("There are no images to run the model on.")
        return np.concatenate(batches)

    def _views_of_each(self, images: Any) -> Iterator[list[Views]]:
        """Take the images as they come, so that a stream is stored nowhere."""
        intake = Intake("the images")

        def taken() -> Iterator[tuple[Picture, str]]:
            for index, (image, _) in enumerate(examples(images)):
                yield intake.take(image, name := f"Image {index}"), name

        def cut(named: tuple[Picture, str]) -> list[Views]:
            return [self.views(pixels_of(named[0], self.info.pixel_range, named[1]))]

        yield from threaded_map(cut, taken())
        intake.check_scale()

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


def _check_export(export: Exported, crops: str, precision: str) -> None:
    if crops in WHOLE_IMAGE:
        raise InputError(f"An export takes images of one size, which --crops {crops} does not give. Use ten.")
    if precision not in ("auto", "float32"):
        raise InputError(f"This export computes in {export.precision}. Leave out --precision.")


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
