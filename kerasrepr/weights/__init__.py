"""The catalogue of published weights, and their importers. Nothing here imports Keras."""

from kerasrepr.weights.catalogue import CATALOGUE, Published, published_for

__all__ = ["CATALOGUE", "Published", "published_for"]
