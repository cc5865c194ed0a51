"""Sources, decoding, splits, augmentation and batches. Nothing here imports Keras."""

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.loading import Data, Images, is_path, list_images, load_images
from kerasrepr.data.sources.digits import digits
from kerasrepr.data.sources.folders import find_images

__all__ = ["Data", "ImageSet", "Images", "digits", "find_images", "is_path", "list_images", "load_images"]
