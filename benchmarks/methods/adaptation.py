"""The adaptation methods beside source-only training, on CIFAR-10 under three stated shifts.

    python -m benchmarks.methods.adaptation DATA OUT [--seconds N]

DATA holds `cifar10`. Finished runs in OUT are reused, so the script can stop after `--seconds` and go on.
Each arm tries up to three settings with seed 0, scored on labelled target images. Users lack those labels, so
that is an oracle. The table is from other seeds and from images of CIFAR's test set.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import kerasrepr
from kerasrepr.data import ImageSet, load_images
from kerasrepr.data.imageset import texts
from kerasrepr.inference import Runner
from kerasrepr.scoring import seed_interval
from kerasrepr.training.training_data import TrainingData

SEEDS, FRESH_SEEDS = (1, 2, 3), (4, 5, 6)
POOLS = {"source": 4200, "target": 3000, "tuning": 3000}
"""Disjoint images of CIFAR's training set. Its test set is the fourth pool."""

Picked = tuple[np.ndarray, np.ndarray]
"""Pixels and labels."""


def scanner(pixels: np.ndarray, labels: np.ndarray) -> Picked:
    """Another camera: blur, gamma, a colour cast and noise. Fixed before any run."""
    x = np.stack([cv2.GaussianBlur(image, (0, 0), 0.7) for image in pixels]) / 255
    x = x**1.5 * (0.8, 0.68, 0.48) + (0.15, 0.05, 0.1) + np.random.default_rng(0).normal(0, 0.02, x.shape)
    return np.round(255 * x.clip(0, 1)).astype("uint8"), labels


def shares(pixels: np.ndarray, labels: np.ndarray) -> Picked:
    """That camera, and every second class a tenth as common."""
    kept = (labels % 2 == 0) | (np.arange(len(labels)) % 10 == 0)
    return scanner(pixels[kept], labels[kept])


def selection(pixels: np.ndarray, labels: np.ndarray) -> Picked:
    """The same camera, and only the bluest fifth of the images."""
    blueness = pixels.mean(axis=(1, 2)) @ (-1, 0, 1)
    kept = blueness > np.quantile(blueness, 0.8)
    return pixels[kept], labels[kept]


@dataclass(frozen=True)
class Arm:
    """A method under a shift, with the values of one option that it tries."""

    shift: Callable[[np.ndarray, np.ndarray], Picked]
    method: str
    option: str
    values: tuple[float, ...]
    fixed: dict[str, Any] = field(default_factory=dict)
    suffix: str = ""
    corrected: bool = False  # its answers are multiplied by the true shares


RATES, STRENGTHS = (0.007, 0.014, 0.028), (1, 3, 10)
SHARES = (10, 1) * 5
LABELLED = {"epochs": 20, "batch_size": 32}
ARMS = (
    Arm(scanner, "none", "rate", RATES),
    Arm(scanner, "mmd", "strength", STRENGTHS),
    Arm(scanner, "domain-confusion", "strength", (0.03, 0.1, 0.3)),
    Arm(scanner, "adda", "adapt_rate", (3e-5, 1e-4, 3e-4), {"epochs": 8}),
    Arm(scanner, "data-fine-tuning", "rate", (0.002, 0.006, 0.02), LABELLED),
    Arm(scanner, "fine-tuning", "rate", (0.001, 0.003, 0.01), LABELLED),
    Arm(shares, "none", "rate", RATES),
    Arm(shares, "mmd", "strength", STRENGTHS),
    Arm(shares, "weighted-mmd", "strength", STRENGTHS),
    Arm(selection, "none", "rate", RATES),
    Arm(selection, "kliep", "power", (0.25, 0.5, 1)),
    Arm(shares, "weighted-mmd", "strength", (10,), {"shares": SHARES}, "-given-shares"),
    Arm(shares, "none", "rate", RATES, corrected=True),
    Arm(shares, "mmd", "strength", STRENGTHS, corrected=True),
)
CONFIRMED = ARMS[1]


class Experiment:
    def __init__(self, data: Path, out: Path, seconds: float = np.inf) -> None:
        self.out, self.deadline = out, time.monotonic() + seconds
        out.mkdir(parents=True, exist_ok=True)
        if not (out / "pools.npz").exists():
            np.savez(out / "pools.npz", **dict(_pools(load_images(data / "cifar10"))))
        self.pools = dict(np.load(out / "pools.npz"))
        self.source = TrainingData(_image_set("source", *self.pool("source"), val=200))
        self.shifted = cache(lambda shift, name: shift(*self.pool(name)))

    def pool(self, name: str) -> Picked:
        return self.pools[name], self.pools[f"{name}_labels"]

    def train(self, arm: Arm, value: float, seed: int) -> Path:
        """Return a finished run. One on the source alone serves every shift."""
        data: TrainingData | ImageSet = self.source
        options = {"epochs": 12, "batch_size": 64, **arm.fixed, arm.option: value}
        name = "-".join([arm.method + arm.suffix, arm.shift.__name__] if arm.method != "none" else ["none"])
        folder = self.out / f"{name}-{value}-seed{seed}"
        if (folder / "model.keras").exists():
            return folder
        if time.monotonic() > self.deadline:
            raise SystemExit("Out of time. Run it again to go on.")
        if arm.method.endswith("fine-tuning"):  # 30 labelled target images of each class
            data = _image_set("labelled", *self.shifted(arm.shift, "target"), val=200).take(range(800))
            options |= {"weights": self.train(ARMS[0], self.best(ARMS[0]), seed), "per_class": 30}
        elif arm.method != "none":
            options["target"] = _image_set("target", *self.shifted(arm.shift, "target"))
        method = "none" if arm.method == "fine-tuning" else arm.method
        options |= {"method": method, "seed": seed, "resume": True, "precision": "float32"}
        return kerasrepr.train("lenet5", data, folder, **options).folder

    def score(self, arm: Arm, value: float, seed: int) -> float:
        """Return the top-1 accuracy on the shifted tuning images for seed 0, and else on the test images."""
        folder = self.train(arm, value, seed)
        if not (path := folder / f"{arm.shift.__name__}{'-corrected' * arm.corrected}.json").exists():
            pixels, labels = self.shifted(arm.shift, "test" if seed else "tuning")
            answers = Runner(kerasrepr.load_model(folder))(pixels) * (SHARES if arm.corrected else 1)
            path.write_text(json.dumps((answers.argmax(axis=1) == labels).mean()))
            print(folder.name, arm.shift.__name__, path.read_text(), flush=True)
        return float(json.loads(path.read_text()))

    def best(self, arm: Arm) -> float:
        return max(arm.values, key=lambda value: self.score(arm, value, 0))

    def row(self, arm: Arm, seeds: tuple[int, ...]) -> str:
        baseline = next(other for other in ARMS if other.shift is arm.shift)
        own, plain = (
            np.array([self.score(each, self.best(each), seed) for seed in seeds]) for each in (arm, baseline)
        )
        low, high = seed_interval(own - plain, np.array([len(self.shifted(arm.shift, "test")[1])]))
        lead = (
            ""
            if arm is baseline
            else f"{100 * (own - plain).mean():+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
        )
        cells = (
            arm.shift.__name__,
            arm.method + arm.suffix + "-corrected" * arm.corrected,
            f"{arm.option}={self.best(arm)}",
            seeds,
            f"{own.mean():.1%}",
            lead,
        )
        return f"| {' | '.join(map(str, cells))} |"


def _pools(cifar: ImageSet) -> Iterator[tuple[str, np.ndarray]]:
    order = np.random.default_rng(0).permutation(np.flatnonzero(cifar.splits == "train"))
    parts = dict(zip(POOLS, np.split(order, np.cumsum(list(POOLS.values()))), strict=False))
    for name, rows in {**parts, "test": np.flatnonzero(cifar.splits == "test")}.items():
        yield name, np.stack([cifar.image(row) for row in rows])
        yield f"{name}_labels", cifar.labels[rows]


def _image_set(name: str, pixels: np.ndarray, labels: np.ndarray, val: int = 0) -> ImageSet:
    """Return the pixels as BMP files in memory. The first `val` validate."""
    files = {
        f"{name}/{row}": cv2.imencode(".bmp", image[..., ::-1])[1].tobytes()
        for row, image in enumerate(pixels)
    }
    images = ImageSet.from_names(name, files, [f"class {label}" for label in labels], read=files.__getitem__)
    return replace(images, splits=texts("val" if row < val else "train" for row in range(len(files))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seconds", type=float, default=np.inf)
    experiment = Experiment(**vars(parser.parse_args()))
    rows = [*(experiment.row(arm, SEEDS) for arm in ARMS), experiment.row(CONFIRMED, FRESH_SEEDS)]
    print(
        "| Shift | Method | Setting | Seeds | Top-1 | Lead (95% interval) |",
        "|---" * 6 + "|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
