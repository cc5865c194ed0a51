"""The requests that TensorFlow Serving replays before it lets a version answer."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

FILE = "assets.extra/tf_serving_warmup_requests"


def write_warmup(folder: Path, requests: Iterable[tuple[str, str, tf.Tensor]]) -> None:
    """Write a `PredictionLog` record for each signature name, input name and value.

    The five nested messages are spelt by their field numbers, because the package that defines them,
    tensorflow-serving-api, ties itself to a TensorFlow version.
    """
    (folder / FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / FILE)) as writer:
        for signature, name, value in requests:
            model_spec = _field(3, signature.encode())
            inputs = _field(1, name.encode()) + _field(2, tf.make_tensor_proto(value).SerializeToString())
            request = _field(1, model_spec) + _field(2, inputs)
            predict_log = _field(1, request)
            writer.write(_field(6, predict_log))


def _field(number: int, content: bytes) -> bytes:
    """Encode a string or message field: that of a `BytesValue`, under another number."""
    return bytes([number << 3 | 2]) + BytesValue(value=content).SerializeToString()[1:]
