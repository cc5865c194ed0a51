"""Finding each image and label in a TFRecord shard, without reading the images.

A record is its length (8 bytes), a checksum (4), a `tf.train.Example` and a checksum (4).
"""

import re
import struct
from pathlib import Path

import numpy as np

from kerasrepr.errors import InputError

_HEAD = 400
"""Bytes. A record whose image starts later than this is read whole."""

_SIZE = rb"[\x80-\xff]*[\0-\x7f]"  # a protobuf varint
_FEATURES = re.compile(rb"\n" + _SIZE)


def scan(shard: Path, image_key: str, label_key: str) -> np.ndarray:
    """Return each record's image offset, image length and label."""
    from tensorflow_datasets.proto import tf_example_pb2, tf_feature_pb2

    # The start of a map entry: its key, and a feature that holds a list that holds the image.
    key = re.escape(bytes([len(image_key.encode())]) + image_key.encode())
    entry = re.compile(rb"\n%s\n%s\x12%s\n%s\n(%s)" % (_SIZE, key, _SIZE, _SIZE, _SIZE))
    rows, end, total = [], 0, shard.stat().st_size
    with shard.open("rb", buffering=2 * _HEAD) as file:  # one read spans a record's tail and the next's head
        try:
            while end < total:
                (length,) = struct.unpack("<Q4x", file.read(12))
                start, end = end + 12, end + length + 16
                if end > total:
                    raise EOFError
                head = file.read(min(length, _HEAD))
                if (found := entry.search(head)) and (outer := _FEATURES.match(head)):
                    offset, size = start + found.end(), _varint(found[1])
                    file.seek(offset + size)
                    others = head[outer.end() : found.start()] + file.read(end - offset - size)[:-4]
                    features = tf_feature_pb2.Features.FromString(others).feature
                else:
                    record = head + file.read(length - len(head) + 4)[:-4]
                    features = tf_example_pb2.Example.FromString(record).features.feature
                    image = features[image_key].bytes_list.value[0]
                    offset, size = start + record.index(image), len(image)
                rows.append((offset, size, features[label_key].int64_list.value[0]))
        except OSError:
            raise
        except Exception as error:  # protobuf has errors of its own
            raise InputError(f"{shard} is damaged. Delete its folder, to prepare the data again.") from error
    return np.array(rows, np.int64).reshape(-1, 3)


def _varint(digits: bytes) -> int:
    return sum((digit & 127) << 7 * place for place, digit in enumerate(digits))
