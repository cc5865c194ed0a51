"""The best model from a few hundred images: `train`, beside a timm loop that has as long as our ResNet-18.

Each seed draws 240 training images, in equal shares of the classes, and 400 others to score. Copies stay on
one side. `train` holds a tenth of its share out for validation; the loop learns from all of it.
"""

import json
import time
from pathlib import Path

import numpy as np

from kerasrepr.data import load_images
from kerasrepr.data.audit import audit
from kerasrepr.data.splits import per_class

SETS = {"busi": "busi", "pacs-art": "pacs/art_painting"}
TRAINING, SCORED, SIDE, RATE = 240, 400, 128, 1e-3


def measure(bench, data="all", seeds="0,1,2", minutes="3"):
    for name in SETS if data == "all" else data.split(","):
        images = load_images(bench.data / SETS[name])
        clusters = audit(images).clusters
        rows = [
            _contest(bench, _divided(bench, images, clusters, int(seed)), seed, minutes)
            for seed in seeds.split(",")
        ]
        cells = {
            title: "{:.1%} in {:.0f} s".format(*np.mean([row[title] for row in rows], axis=0))
            for title in rows[0]
        }
        yield {"Set": f"`{name}`, {bench.arithmetic}", "Seeds": len(rows), **cells}


def _divided(bench, images, clusters, seed):
    folder, taught = bench.folder(), per_class(images, TRAINING // len(images.class_names), seed)
    others = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isin(clusters, clusters[taught])))
    for split, rows in (("train", taught), ("test", others[:SCORED])):
        for row in rows:
            file = Path(images.paths[row]).resolve()
            (place := folder / split / images.class_names[images.labels[row]]).mkdir(
                parents=True, exist_ok=True
            )
            (place / f"{row}{file.suffix}").symlink_to(file)
    return folder


def _contest(bench, folder, seed, minutes):
    def ours(*options):
        done = bench.cli(
            "train", *options, "--data", folder, "--out", bench.folder(), "--seed", seed, "--json"
        )
        return json.loads(done.result)["results"]["test"]["balanced_accuracy"], done.seconds

    tuned = ours("resnet18.a1_in1k", "--image-size", SIDE)
    job = {"folder": folder, "side": SIDE, "rate": RATE, "seed": int(seed), "until": time.time() + tuned[1]}
    peer = bench.call("benchmarks.peers.fine_tuning:train", peer=True, **job)
    row = {"timm loop": (peer.result, peer.seconds), "`train resnet18.a1_in1k`": tuned}
    return row | ({f"`train --minutes {minutes}`": ours("--minutes", minutes)} if float(minutes) else {})
