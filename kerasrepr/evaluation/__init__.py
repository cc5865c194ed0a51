"""Scoring models, and using them: ensembles, predictions and features."""

from typing import TYPE_CHECKING, Any

from kerasrepr.evaluation.evaluator import evaluate
from kerasrepr.evaluation.extraction import Features, features
from kerasrepr.evaluation.prediction import Prediction, predict, probabilities
from kerasrepr.evaluation.results import Evaluation
from kerasrepr.evaluation.retrieval import score_embeddings

if TYPE_CHECKING:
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


def __getattr__(name: str) -> Any:
    """Import Keras only for `with_support`, so that an export is scored without it."""
    if name != "with_support":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kerasrepr.evaluation.support import with_support

    return with_support
