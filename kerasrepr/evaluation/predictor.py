"""Running models over any number of images, in constant memory and with one decoding of each."""

from itertools import islice

import keras
import numpy as np
from scipy.special import softmax

from kerasrepr import progress
from kerasrepr.data import ImageSet
from kerasrepr.data.parallel import threaded_map
from kerasrepr.evaluation.views import check_crops, views
from kerasrepr.models import model_info
from kerasrepr.models.inference import for_inference, forward


class Predictor:
    def __init__(self, model: keras.Model, crops: str = "center", precision: str = "auto") -> None:
        self.info, self.crops = model_info(model), crops
        check_crops(crops, self.info.rule)
        self.run = forward(for_inference(model, precision))


def probabilities(
    model: keras.Model, images: ImageSet, crops: str = "center", precision: str = "auto"
) -> np.ndarray:
    """Return (images, classes) probabilities, in the order of the model's own classes."""
    predictor = Predictor(model, crops, precision)
    info = predictor.info
    cut = threaded_map(lambda index: views(images.image(index), info, crops), range(len(images)), chunk=4)
    cut = progress.track(cut, "Scoring", len(images))
    found = []
    while part := list(islice(cut, 32 if crops == "center" else 4)):
        outputs = predictor.run(np.stack([view for group in part for view in group]))
        outputs = softmax(outputs, axis=-1) if info.logits else outputs
        found.append(outputs.reshape(len(part), -1, outputs.shape[-1]).mean(axis=1))
    return np.concatenate(found)
