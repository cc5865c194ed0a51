"""Scoring models, and using them: ensembles, predictions and features."""

import kerasrepr.tuning  # noqa: F401
from kerasrepr.evaluation.evaluator import evaluate
from kerasrepr.evaluation.extraction import Features, features
from kerasrepr.evaluation.prediction import Prediction, predict, probabilities
from kerasrepr.evaluation.results import Evaluation
from kerasrepr.evaluation.retrieval import score_embeddings
from kerasrepr.evaluation.support import with_support

__all__ = [
    "Evaluation",
    "Features",
    "Prediction",
    "evaluate",
    "features",
    "predict",
    "probabilities",
    "score_embeddings",
    "with_support",
]
