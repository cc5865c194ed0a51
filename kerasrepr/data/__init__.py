"""Sources, decoding, splits, augmentation and batches. Nothing here imports Keras."""

from kerasrepr.data.imageset import ImageSet

__all__ = ["ImageSet"]
