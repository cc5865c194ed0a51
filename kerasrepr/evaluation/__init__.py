"""Scoring models, and using them: test-time views, ensembles, predictions and features."""

from kerasrepr.evaluation.predictor import probabilities

__all__ = ["probabilities"]
