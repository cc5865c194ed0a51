"""Start-up time and memory of `train` on synthetic sources with as many entries as ImageNet."""

import os
import struct
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import psutil

from benchmarks.harness import link_sample

CLASSES = 1000
PER_CLASS = {"train": 1281, "validation": 50}
RECORD_BYTES = 110_000


def measure(bench, source="all", seconds="30"):
    if source in ("all", "folders"):
        yield row(bench, "Class folders", make_folders(bench.data, bench.folder()), seconds=float(seconds))
    if source in ("all", "tfds"):
        folder = bench.folder()
        bench.call("benchmarks.scale:make_shards", folder=folder)
        for title in ("TFDS shards, first use", "TFDS shards, again"):
            yield row(bench, title, "tfds:synthetic", shards=folder, cache="index", seconds=0)


def row(bench, title, data, **arguments):
    done = bench.call("benchmarks.scale:train", data=data, out=bench.folder(), **arguments)
    ticks = done.result
    thirds = [ticks[part * (len(ticks) - 1) // 3] for part in (1, 2, 3)] if len(ticks) > 3 else []
    return {
        "Source": title,
        "First step done after": f"{ticks[0][0]:.0f} s",
        "Peak memory": f"{done.megabytes:,.0f} MB",
        "Memory as it trains": "; ".join(f"{held:,.0f} MB at step {step}" for _, step, held in thirds),
    }


def make_folders(data, root):
    """Each split's 1,000 classes are links to one folder of real photos."""
    photos = sorted((data / "imagenet-photos").glob("*.JPEG"))
    for split, count in PER_CLASS.items():
        files = link_sample(photos, count, root / f".{split}", lambda file: "")
        (root / split).mkdir()
        for label in range(CLASSES):
            (root / split / f"n{label:08}").symlink_to(files)
    return root


def make_shards(folder):
    """Write shards of ImageNet's size as sparse files: each record is a plain JPEG and then a hole."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.proto import tf_example_pb2

    picture = cv2.imencode(".jpg", np.full((375, 500), 128, np.uint8), [cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]
    example, padding = tf_example_pb2.Example(), bytes(RECORD_BYTES)
    features, pieces = example.features.feature, []
    features["file_name"].bytes_list.value.append(b"n00000000_00000.JPEG")
    features["image"].bytes_list.value.append(picture.tobytes() + padding)
    for label in range(CLASSES):
        features["label"].int64_list.value[:] = [label]
        record = example.SerializeToString(deterministic=True)
        pieces.append((struct.pack("<Q4x", len(record)) + record + bytes(4)).rsplit(padding, 1))

    os.makedirs(place := f"{folder}/synthetic/1.0.0")  # noqa: PTH103
    for split, shards in PER_CLASS.items():
        for shard in range(shards):
            with open(f"{place}/synthetic-{split}.tfrecord-{shard:05}-of-{shards:05}", "wb") as file:  # noqa: PTH123
                for head, tail in pieces:
                    file.write(head)
                    file.seek(RECORD_BYTES, os.SEEK_CUR)
                    file.write(tail)
    kinds = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(num_classes=CLASSES)}
    splits = [tfds.core.SplitInfo(split, [CLASSES] * shards, 0) for split, shards in PER_CLASS.items()]
    tfds.folder_dataset.write_metadata(
        data_dir=place, features=tfds.features.FeaturesDict(kinds), split_infos=splits, check_data=False
    )
    os.sync()
    for entry in os.scandir(place):  # so that the first use reads from the disk
        os.posix_fadvise(handle := os.open(entry, os.O_RDONLY), 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(handle)


def train(data, out, seconds, shards=""):
    """Train for that long after the first step. Return the process's age, the step and the megabytes held."""
    os.environ["TFDS_DATA_DIR"] = shards
    import kerasrepr
    from kerasrepr import progress

    process, ticks = psutil.Process(), []

    def tick(step, remark):
        ticks.append((time.time() - process.create_time(), step, process.memory_info().rss / 1e6))
        if ticks[-1][0] >= ticks[0][0] + seconds:
            raise Enough

    @contextmanager
    def display(description, total):
        yield tick if description == "Training" else lambda done, remark: None

    with progress.shown_by(display), suppress(Enough):
        kerasrepr.train("alexnet", data, out)
    return ticks


class Enough(Exception):
    pass
