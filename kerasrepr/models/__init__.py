"""The classic CNNs, with the arguments of `keras.applications`."""

from kerasrepr.layers import Classifier
from kerasrepr.models.alexnet import AlexNet
from kerasrepr.models.architecture import Architecture
from kerasrepr.models.describe import as_classifier, model_info, update_info
from kerasrepr.models.loading import load_model
from kerasrepr.models.registry import ARCHITECTURES, get_architecture

__all__ = [
    "ARCHITECTURES",
    "AlexNet",
    "Architecture",
    "Classifier",
    "as_classifier",
    "get_architecture",
    "load_model",
    "model_info",
    "update_info",
]
