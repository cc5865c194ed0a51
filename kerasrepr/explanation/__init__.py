"""Why a model answers as it does: evidence maps, and the similes of transferred features."""

import kerasrepr.tuning  # noqa: F401
from kerasrepr.explanation.explainer import explain

__all__ = ["explain"]
