"""The study's ranking of features, and their similes, for use on their own."""

from kerasrepr.explanation.similes import find_similes, rank_features

__all__ = ["find_similes", "rank_features"]
