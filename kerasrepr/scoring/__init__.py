"""One table of predictions, and every score and 95% interval as a function of it."""

from kerasrepr.scoring.accuracy import Scores, score
from kerasrepr.scoring.differences import Difference, paired_difference, seed_interval
from kerasrepr.scoring.predictions import Predictions, rank

__all__ = ["Difference", "Predictions", "Scores", "paired_difference", "rank", "score", "seed_interval"]
