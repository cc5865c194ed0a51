"""Time the study on PH2, beside timm with GridSearchCV on the same layers, grid and folds.

    python benchmarks/study.py PH2Dataset --peer-python ENV/bin/python

Each job runs in a new process with an empty feature cache, so imports and decoding count on both sides.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BACKBONE = "resnet18.a1_in1k"


def make_plan(data):
    """Return the images, the outer and inner folds and the grid, which both sides use."""
    from kerasrepr.data import load_images, splits
    from kerasrepr.data.audit import audit
    from kerasrepr.transfer.svm import COSTS, GAMMAS, inner_folds

    images = load_images(data)
    labels, groups = (images.labels == images.class_names.index("melanoma")) * 1, audit(images).clusters
    trains = [row != fold for row in splits.folds(labels, groups, 5, 5, seed=0) for fold in range(5)]
    return {
        "paths": images.paths.tolist(),
        "labels": labels.tolist(),
        "groups": groups.tolist(),
        "trains": [train.tolist() for train in trains],
        "inner": [inner_folds(labels[train], groups[train], 5).tolist() for train in trains],
        "costs": COSTS,
        "gammas": GAMMAS,
    }


def ours(plan):
    from threadpoolctl import threadpool_limits

    from kerasrepr.data.parallel import threaded_map
    from kerasrepr.transfer import TransferFeatures, TunedSVM

    started = time.perf_counter()
    transfer = TransferFeatures(BACKBONE).fit()
    pooled = np.split(transfer.transform(plan["paths"]), np.cumsum(transfer.widths_)[:-1], axis=1)
    layers = [layer[:, : layer.shape[1] // 2] for layer in pooled]  # the means, without the deviations
    y, groups = plan["labels"], plan["groups"]

    def fold(train):
        return [
            TunedSVM().fit(X[train], y[train], groups[train]).decision_function(X[~train]) for X in layers
        ]

    with threadpool_limits(1, "blas"):
        return started, list(threaded_map(fold, plan["trains"]))


def peer(plan):
    import timm
    import torch
    from PIL import Image
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.preprocessing import MinMaxScaler
    from sklearn.svm import SVC
    from torchvision import transforms

    started = time.perf_counter()
    network = timm.create_model(BACKBONE, pretrained=True, features_only=True, out_indices=(1, 2, 3, 4))
    network = network.eval().to(memory_format=torch.channels_last)
    prepare = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )
    pixels = torch.stack([prepare(Image.open(path).convert("RGB")) for path in plan["paths"]])
    with torch.inference_mode():
        batches = [[maps.mean((2, 3)) for maps in network(batch)] for batch in pixels.split(16)]
    layers, y = [torch.cat(parts).numpy() for parts in zip(*batches, strict=True)], plan["labels"]

    def search(X, train, inner):
        scaled = MinMaxScaler().fit(X[train]).transform(X)  # once per outer fold, as on our side
        grid = {"C": plan["costs"], "gamma": plan["gammas"] / (2 * scaled[train].var(axis=0).sum())}
        best = GridSearchCV(
            SVC(class_weight="balanced"), grid, scoring="roc_auc", cv=PredefinedSplit(inner), n_jobs=-1
        )
        return best.fit(scaled[train], y[train]).decision_function(scaled[~train])

    splits = zip(plan["trains"], plan["inner"], strict=True)
    return started, [[search(X, *split) for X in layers] for split in splits]


def run_side(side, file):
    from sklearn.metrics import roc_auc_score

    plan = {
        key: value if key == "inner" else np.array(value)
        for key, value in json.loads(file.read_text()).items()
    }
    started, answers = {"ours": ours, "peer": peer}[side](plan)
    print(f"After the imports: {time.perf_counter() - started:.1f} s")
    folds = zip(plan["trains"], answers, strict=True)
    aucs = [[roc_auc_score(plan["labels"][~train], scores) for scores in layers] for train, layers in folds]
    print("AUC by stage:", *np.mean(aucs, axis=0).round(3))


def timed(title, command):
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        done = subprocess.run(
            command, env={**os.environ, "KERASREPR_CACHE": cache}, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    print(f"{title}: {seconds:.1f} s\n{done.stdout}", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--grid-only", action="store_true", help="Do not time the whole default study.")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        return run_side(arguments.side, arguments.data)
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan.json")
        plan.write_text(json.dumps(make_plan(arguments.data)))
        mine = timed("kerasrepr", [sys.executable, __file__, plan, "--side", "ours"])
        theirs = timed("timm and GridSearchCV", [arguments.peer_python, __file__, plan, "--side", "peer"])
        print(f"Ratio: {theirs / mine:.1f}x\n")
        if arguments.grid_only:
            return None
        study = ["study", "--data", arguments.data, "--positive", "melanoma", "--out", Path(folder, "study")]
        timed("The whole default study", [sys.executable, "-m", "kerasrepr_apps", *study])


if __name__ == "__main__":
    main()
