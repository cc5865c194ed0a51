"""Scoring models, and using them: test-time views, ensembles, predictions and features."""

from kerasrepr.evaluation.evaluator import evaluate
from kerasrepr.evaluation.extraction import Features, features
from kerasrepr.evaluation.prediction import Prediction, predict
from kerasrepr.evaluation.predictor import probabilities
from kerasrepr.evaluation.results import Evaluation

__all__ = ["Evaluation", "Features", "Prediction", "evaluate", "features", "predict", "probabilities"]
