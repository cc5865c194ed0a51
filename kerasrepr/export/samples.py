"""Checking an export against the Keras model that it came from."""

import cv2
import keras
import numpy as np

from kerasrepr.data.decode import decode
from kerasrepr.data.resize import center_view, resize
from kerasrepr.errors import InputError
from kerasrepr.inference.outputs import as_probabilities
from kerasrepr.layers.multihead import all_layers
from kerasrepr.models import model_info
from kerasrepr.models.inference import for_inference, forward

TOLERANCES = {"float32": (0.02, 1e-4), "bfloat16": (0.25, 0.02)}
"""How far an export in each precision may be from the float32 model: relatively, and absolutely."""


def sample_files() -> list[bytes]:
    """Return two made-up pictures of different shapes, a JPEG and a PNG. No user's image enters an export."""
    rng, files = np.random.default_rng(0), []
    for suffix, shape in ((".jpg", (300, 400)), (".png", (150, 100))):
        image = resize(rng.integers(0, 256, (9, 9, 3), dtype=np.uint8), shape, "bicubic")
        files.append(cv2.imencode(suffix, image)[1].tobytes())
    return files


def sample_crops(model: keras.Model) -> np.ndarray:
    return np.stack([center_view(decode(file, "sample"), model_info(model).rule) for file in sample_files()])


def require_same_answers(model: keras.Model, exported: np.ndarray, precision: str = "float32") -> None:
    """Compare an export's probabilities for the samples with those of the model in float32."""
    if any(layer.compute_dtype != "float32" for layer in all_layers(model)):
        model = for_inference(model, "float32")
    expected = as_probabilities(forward(model)(sample_crops(model)), model_info(model).logits)
    if not np.allclose(exported, expected, *TOLERANCES[precision]):
        doubt = "Does a layer behave at random, or keep state outside its weights?"
        raise InputError(
            f"The export's probabilities differ from the model's by {np.abs(exported - expected).max():.2g}, "
            f"so it was discarded. {doubt if precision == 'float32' else 'Export it in float32.'}"
        )
