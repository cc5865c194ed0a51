"""The audit beside bare decoding, and again once the cache has its findings."""

import time

import cv2
import numpy as np

from kerasrepr.data import load_images
from kerasrepr.data.audit import audit
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.splits import divide

SETS = {
    "cifar10": "CIFAR-10 as PNG (Krizhevsky 2009)",
    "imagenette": "Imagenette at 224x224 (fast.ai)",
    "imagenet-photos": "ImageNet photos at their own sizes (Russakovsky et al. 2015)",
    "ear": "Otoscope video frames (Viscaino et al. 2020)",
    "ph2": "PH2, 200 distinct lesions (Mendonça et al. 2013)",
}


def measure(bench):
    for name, title in SETS.items():
        yield {"Set": title, **bench.call("benchmarks.audit:time_audit", source=bench.data / name).result}


def time_audit(source):
    images = load_images(source)

    def decode(path):
        return cv2.imdecode(np.frombuffer(images.read(path), np.uint8), cv2.IMREAD_COLOR_RGB).shape

    def timed(function):
        started = time.perf_counter()
        return function(), f"{time.perf_counter() - started:.2f} s"

    list(threaded_map(images.read, images.paths, chunk=64))  # so that nobody waits for the disk
    _, bare = timed(lambda: list(threaded_map(decode, images.paths, chunk=64)))
    (found, first), (_, second) = (timed(lambda: audit(images)) for _ in range(2))
    tested = images.splits is not None and "test" in images.splits
    copied = divide(images, found).left_out.get("in training, with a copy in test", ()) if tested else None
    return {
        "Images": f"{len(images):,}",
        "Clusters": f"{found.clusters.max() + 1:,}",
        "Decoding alone": bare,
        "Audit": first,
        "Again": second,
        "Training images with a copy in `test`": "" if copied is None else len(copied),
    }
