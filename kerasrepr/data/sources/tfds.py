"""TensorFlow Datasets, read straight from their TFRecord shards.

TFRecord has no random access, so each shard is scanned once for the place and label of every image.
"""

import logging
import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from kerasrepr import progress
from kerasrepr.caches import ArrayCache
from kerasrepr.data.imageset import ImageSet, read_span, split_named, texts
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.sources.records import scan
from kerasrepr.data.wording import some
from kerasrepr.errors import InputError, require, unknown

logger = logging.getLogger(__name__)

READERS = 8
"""Shards scanned at once. The scan mostly waits for the disk."""

_WRITING = re.compile(r"(?<!fashion_)mnist|svhn|omniglot|cmaterdb")


def load(name: str) -> ImageSet:
    """Load a data set from $TFDS_DATA_DIR, preparing it first if need be."""
    source = f"tfds:{name}"
    info, image_key, label_key = _prepare(name)
    shards = [
        (split, Path(file))
        for split in info.splits
        if split_named(split)
        for file in info.splits[split].filepaths
    ]
    if not shards:
        raise InputError(f"{source} has no train, validation or test split, only {some(info.splits)}.")
    if others := [split for split in info.splits if not split_named(split)]:
        logger.info("Not used from %s: the split %s.", source, some(others))
    files = [file for _, file in shards]
    shelf = ArrayCache("tfds", name)
    indexing = threaded_map(lambda file: _index(shelf, file, (image_key, label_key)), files, workers=READERS)
    indices = list(progress.track(indexing, "Indexing records", len(files)))
    numbers = {file.name: number for number, file in enumerate(files)}

    def read(path: str) -> bytes:
        shard, _, record = path.rpartition("#")
        offset, length, _ = indices[numbers[shard]][int(record)]
        return read_span(files[numbers[shard]], offset, length)

    labelled = [np.flatnonzero(index[:, 2] >= 0) for index in indices]  # imagenet2012's test labels are -1
    splits = np.repeat(texts(str(split_named(split)) for split, _ in shards), list(map(len, labelled)))
    prefixes = (f"{file.name}#" for file in files)
    return ImageSet(
        source,
        texts(
            prefix + str(row)
            for prefix, rows in zip(prefixes, labelled, strict=True)
            for row in rows.tolist()
        ),
        np.concatenate([index[rows, 2] for index, rows in zip(indices, labelled, strict=True)]),
        tuple(info.features[label_key].names),
        splits=None if (splits == "train").all() else splits,
        mirror=not _WRITING.search(name),
        declared_classes=True,
        read=read,
    )


def _prepare(name: str) -> tuple[Any, str, str]:
    """Return a prepared data set's description, and the keys of its image and its label."""
    tfds = require("tensorflow_datasets", "tfds", f"tfds:{name}")
    from tensorflow_datasets.core.read_only_builder import builder_from_files

    catalogue = tfds.list_builders(with_community_datasets=False)
    try:
        # Given any other name, `tfds.builder` would search the network before the disk.
        find = tfds.builder if re.split("[/:]", name)[0] in catalogue else builder_from_files
        builder = find(name, data_dir=os.environ.get("TFDS_DATA_DIR"))  # TFDS reads it only on import
        features = builder.info.features
        keys = builder.info.supervised_keys or ("image", "label")
        kinds = (tfds.features.Image, tfds.features.ClassLabel)
        if not all(
            key in features and isinstance(features[key], kind)
            for key, kind in zip(keys, kinds, strict=False)
        ):
            raise InputError("it is not a set of images with one class each")
        if not builder.is_prepared():
            with redirect_stdout(sys.stderr):
                builder.download_and_prepare()
        if builder.info.file_format != tfds.core.FileFormat.TFRECORD:
            raise InputError("it is not stored as TFRecord; prepare it again in another $TFDS_DATA_DIR")
    except tfds.core.registered.DatasetNotFoundError:
        raise unknown("TFDS data set", name, catalogue) from None
    except Exception as error:  # a builder may fail in any way: no network, or a manual download missing
        raise InputError(f"Cannot use tfds:{name}: {' '.join(str(error).split())[:600]}") from error
    return builder.info, keys[0], keys[1]


def _index(shelf: ArrayCache, shard: Path, keys: tuple[str, str]) -> np.ndarray:
    """Return each record's image offset, image length and label, from the cache if it is there."""
    status = shard.stat()
    identity = ascii((str(shard.resolve()), status.st_size, status.st_mtime_ns, keys))
    if stored := shelf.get(identity):
        return stored["index"]
    index = scan(shard, *keys)
    shelf.put(identity, {"index": index})
    return index
