"""Running a model on images: reading them, cutting their views, and batching."""

from kerasrepr.inference.predictor import Predictor
from kerasrepr.inference.runner import Runner

__all__ = ["Predictor", "Runner"]
