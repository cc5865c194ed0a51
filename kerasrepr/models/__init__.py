"""The classic CNNs, with the arguments of `keras.applications`."""

from kerasrepr.layers import Classifier
from kerasrepr.models.alexnet import AlexNet
from kerasrepr.models.architecture import Architecture
from kerasrepr.models.describe import as_classifier, model_info, update_info
from kerasrepr.models.loading import load_model
from kerasrepr.models.registry import ARCHITECTURES, get_architecture, stages
from kerasrepr.models.resnet import ResNet18, ResNet20, ResNet50

__all__ = [
    "ARCHITECTURES",
    "AlexNet",
    "Architecture",
    "Classifier",
    "ResNet18",
    "ResNet20",
    "ResNet50",
    "as_classifier",
    "get_architecture",
    "load_model",
    "model_info",
    "stages",
    "update_info",
]
