"""Scoring models, and using them: ensembles, predictions and features.

The names load on first use. Predicting with an export then needs neither Keras nor SciPy, and starts sooner.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kerasrepr.evaluation.evaluator import evaluate as evaluate
    from kerasrepr.evaluation.extraction import Features as Features
    from kerasrepr.evaluation.extraction import features as features
    from kerasrepr.evaluation.prediction import Prediction as Prediction
    from kerasrepr.evaluation.prediction import predict as predict
    from kerasrepr.evaluation.prediction import probabilities as probabilities
    from kerasrepr.evaluation.results import Evaluation as Evaluation
    from kerasrepr.evaluation.retrieval import score_embeddings as score_embeddings
    from kerasrepr.evaluation.support import with_support as with_support

_HOMES = {
    "Evaluation": "results",
    "Features": "extraction",
    "Prediction": "prediction",
    "evaluate": "evaluator",
    "features": "extraction",
    "predict": "prediction",
    "probabilities": "prediction",
    "score_embeddings": "retrieval",
    "with_support": "support",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
