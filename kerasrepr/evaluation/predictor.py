"""Running classifiers over any number of images, in constant memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from scipy.special import softmax

from kerasrepr.data import ImageSet
from kerasrepr.errors import InputError
from kerasrepr.evaluation.reading import Reader
from kerasrepr.evaluation.views import WHOLE_IMAGE, check_crops, views
from kerasrepr.info import ModelInfo
from kerasrepr.models import model_info
from kerasrepr.models.inference import for_inference, forward
from kerasrepr.models.precision import choose_precision, gpus

Views = list[np.ndarray]


def batch_size(height: int, width: int) -> int:
    """Return how many views to run at once. On a CPU, more than 20 of 224x224 spill from the cache."""
    return min(max(2**20 // (height * width), 1), 256) * (8 if gpus() else 1)


def image_info(model: keras.Model) -> ModelInfo:
    """Return a model's `ModelInfo`, after checking that it takes the RGB images that its rule cuts."""
    info = model_info(model)
    shapes, cut = [x.shape[1:] for x in getattr(model, "inputs", ())], (*info.rule.crop, 3)
    if shapes not in ([cut], [(None, None, 3)]):
        raise InputError(
            f"The model {model.name!r} would be given images of shape {cut}, and its inputs are {shapes}. "
            "Wrap it with kerasrepr.as_classifier(model, class_names)."
        )
    return info


def classifier_info(model: keras.Model) -> ModelInfo:
    """Return a model's `image_info`, after checking that it names its classes."""
    info = image_info(model)
    if [x.shape[1:] for x in model.outputs] != [(len(info.class_names),)]:
        raise InputError(
            f"The model {model.name!r} does not have a class name for each output. Give it names with "
            "kerasrepr.models.update_info(model, class_names=...), or read a layer with `features`."
        )
    return info


def as_probabilities(outputs: np.ndarray, logits: bool) -> np.ndarray:
    """Return a batch of outputs as (batch, classes) probabilities, or refuse what cannot be that."""
    if outputs.ndim == 4:
        # VGG averages a map of class scores before the softmax. Logs of probabilities differ from
        # those scores only by a constant at each place, which the softmax ignores.
        scores = outputs if logits else np.log(np.maximum(outputs, 1e-38))
        return as_probabilities(scores.mean(axis=(1, 2)), logits=True)
    if logits:
        outputs = softmax(outputs, axis=-1)
    if not np.isfinite(outputs).all():
        raise InputError("The model's output is not finite. Try --precision float32, or train it again.")
    if outputs.min() < 0 or np.abs(outputs.sum(axis=-1) - 1).max() > 0.02:
        raise InputError(
            "The model's outputs are not probabilities that sum to 1. If it ends without a softmax, "
            "wrap it with kerasrepr.as_classifier(..., logits=True)."
        )
    return outputs


class Predictor:
    """A model made ready for one protocol: it takes each image's views and returns their mean softmax."""

    def __init__(self, model: keras.Model, crops: str = "center", precision: str = "auto") -> None:
        self.info, self.crops = model_info(model), crops
        check_crops(crops, self.info.rule)
        self.batch_size = batch_size(*self.info.rule.crop)
        self.precision = choose_precision(self.info.precision if precision == "auto" else precision)
        self._run = forward(_prepared(model, crops, self.precision))

    def views(self, image: np.ndarray) -> Views:
        return views(image, self.info, self.crops)

    def __call__(self, images: Sequence[Views]) -> np.ndarray:
        every = [view for image in images for view in image]
        by_shape = defaultdict(list)
        for index, view in enumerate(every):
            by_shape[view.shape[:2]].append(index)
        found: dict[int, np.ndarray] = {}
        for shape, indices in by_shape.items():
            parts = max(round(len(indices) / batch_size(*shape)), 1)
            for part in np.array_split(indices, parts):
                outputs = self._run(np.stack([every[index] for index in part]))
                found.update(zip(part, self._answers(outputs), strict=True))
        ordered = np.stack([found[index] for index in range(len(every))])
        return ordered.reshape(len(images), -1, ordered.shape[-1]).mean(axis=1)

    def _answers(self, outputs: Any) -> np.ndarray:
        return as_probabilities(outputs, self.info.logits)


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
        return list(waiting), [run(own) for run, own in zip(predictors, by_predictor, strict=True)]

    for index, image in images:
        waiting[index] = image
        if any(len(waiting) * len(own) >= run.batch_size for run, own in zip(predictors, image, strict=True)):
            yield answers()
            waiting.clear()
    if waiting:
        yield answers()


def stream(predictor: Predictor, reader: Reader, description: str) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield the indices and probabilities of the readable images, a batch at a time."""
    images = reader.map(lambda index, data, image: (index, [predictor.views(image)]), description)
    return ((rows, batch) for rows, (batch,) in run_all([predictor], images))


def probabilities(
    model: keras.Model, images: ImageSet, crops: str = "center", precision: str = "auto"
) -> np.ndarray:
    """Return (images, classes) probabilities, in the order of the model's own classes."""
    predictor = Predictor(model, crops, precision)
    batches = stream(predictor, Reader(images.paths, images.read), "Scoring")
    return np.concatenate([batch for _, batch in batches])
