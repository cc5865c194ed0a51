"""Time the audit beside bare decoding, and the listing of a folder as large as ImageNet.

python benchmarks/audit.py SOURCE... [--listing]
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from kerasrepr.data import load_images
from kerasrepr.data.audit import audit
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.splits import divide


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def decode_only(images):
    def decode(path):
        return cv2.imdecode(np.frombuffer(images.read(path), np.uint8), cv2.IMREAD_COLOR_RGB).shape

    return list(threaded_map(decode, images.paths, chunk=64))


def time_audit(source):
    images = load_images(source)
    _, bare = timed(decode_only, images)
    found, whole = timed(audit, images)
    print(f"{source}: {len(images):,} images, {found.clusters.max() + 1:,} clusters")
    print(f"  decoding {bare:.1f} s, audit {whole:.1f} s.", *divide(images, found).notes)


def time_listing():
    """1,000 class folders link to one of 1,281 empty files, so the disk plays no part."""
    with tempfile.TemporaryDirectory() as scratch:
        files, root = Path(scratch, "files"), Path(scratch, "train")
        files.mkdir()
        root.mkdir()
        for index in range(1281):
            (files / f"n00000000_{index}.JPEG").touch()
        for index in range(1000):
            (root / f"n{index:08}").symlink_to(files)
        before = psutil.Process().memory_info().rss
        images, listing = timed(load_images, root)
        held = psutil.Process().memory_info().rss - before
        _, dividing = timed(divide, images, None)
    print(f"{len(images):,} entries: listing {listing:.1f} s and {held / 1e6:.0f} MB, split {dividing:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*")
    parser.add_argument("--listing", action="store_true")
    options = parser.parse_args()
    if options.listing:
        time_listing()
    for source in options.sources:
        time_audit(source)
