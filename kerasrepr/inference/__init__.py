"""Running a model on images: reading them, cutting their views, and batching."""

import kerasrepr.tuning  # noqa: F401
from kerasrepr.inference.predictor import Predictor
from kerasrepr.inference.runner import Runner

__all__ = ["Predictor", "Runner"]
