"""Models for serving: a SavedModel, an ONNX file or a LiteRT file. Importing this imports TensorFlow."""

import kerasrepr.tuning  # noqa: F401
from kerasrepr.export.decode import decode_image
from kerasrepr.export.exporter import Export, export_model
from kerasrepr.export.resize import resize_and_crop

__all__ = ["Export", "decode_image", "export_model", "resize_and_crop"]
