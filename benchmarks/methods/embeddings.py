"""The feature-space methods beside cross-entropy, on classes that no model trained on.

    python -m benchmarks.methods.embeddings DATA OUT

DATA holds Omniglot's `images_background_small1` and `images_background_small2`, or is Tiny ImageNet's folder.
On Omniglot each method tries its settings with one seed on the tuning classes, and its best is then scored on
the test classes with other seeds. On Tiny ImageNet a few run with their defaults. Finished runs are reused.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.methods.paired import SEEDS, TUNING_SEED
from kerasrepr import features, load_images, load_model, train
from kerasrepr.data import ImageSet
from kerasrepr.data.splits import per_class
from kerasrepr.evaluation import score_embeddings
from kerasrepr.evaluation.support import load_support
from kerasrepr.files import write_json
from kerasrepr.scoring import seed_interval
from kerasrepr.training.training_data import TrainingData

FRESH_SEEDS = (4, 5, 6)
SLOWER_DENSE = {"rate": 0.008, "muon_rate": 0.02}
GRIDS: dict[str, list[dict[str, Any]]] = {
    "none": [{}, {"rate": 0.04}, {"rate": 0.08}, {"rate": 0.04, "label_smoothing": 0}],
    "center": [{}, {"rate": 0.04}],
    "matching": [{}, SLOWER_DENSE],
    "n-pair": [{}, SLOWER_DENSE],
    "prototypical": [{}, SLOWER_DENSE],
    "triplet": [{}, {"mining": "semi-hard"}],
    "quadruplet": [{}, {"mining": "semi-hard"}],
    "density": [{}, {"margin": 0.2}],
    "contrastive": [{}, {"margin": 0.7}],
}
BASELINE = "none, centred"


@dataclass(frozen=True)
class Problem:
    """Three sets of images with no class in common."""

    training: TrainingData
    tuning: ImageSet
    test: ImageSet
    ways: int
    recipe: dict[str, Any]
    grids: dict[str, list[dict[str, Any]]]


@cache
def problem(data: Path) -> Problem:
    if (first := data / "images_background_small1").is_dir():

        def characters(*alphabets: Path) -> ImageSet:
            files = sorted(file for alphabet in alphabets for file in alphabet.glob("*/*.png"))
            names = [f"{file.parents[1].name}/{file.parent.name}" for file in files]
            return ImageSet.from_names("Omniglot", map(str, files), names, mirror=False)

        second = data / "images_background_small2"  # its Greek and Latin are in the first as well
        tuning = characters(second / "Japanese_(katakana)")
        test = characters(second / "Sanskrit", second / "Tagalog")
        return Problem(TrainingData(characters(*first.iterdir())), tuning, test, 20, {"epochs": 20}, GRIDS)
    photos = load_support(load_images(data))
    photos = photos.take(per_class(photos, 50, seed=0))
    place = np.random.default_rng(0).permutation(len(photos.class_names))[photos.labels]
    training, tuning, test = (
        load_support(photos.take(np.digitize(place, (120, 160)) == at)) for at in range(3)
    )
    return Problem(
        TrainingData(training),
        tuning,
        test,
        5,
        {"epochs": 10},
        {name: [{}] for name in ("none", "center", "prototypical")},
    )


def scores(vectors: np.ndarray, images: ImageSet, ways: int) -> list[float]:
    """Return Recall@1, and the accuracy with one and five shots."""
    found = score_embeddings(vectors, images.labels, ways=ways)
    return [found.recall_at[0].recall, *(one.accuracy for one in found.few_shot)]


def run(data: Path, out: Path, method: str, options: dict[str, Any], seed: int) -> dict[str, list[float]]:
    """Return the scores of a run's features, by variant. The tuning seed never sees the test classes."""
    name = "_".join([method, *(f"{key}={value}" for key, value in options.items()), str(seed)])
    if not (record := out / f"{name}.json").exists():
        task = problem(data)
        settings = {"image_size": 32, "batch_size": 128, "precision": "float32", **task.recipe, **options}
        folder = train(
            "lenet5", task.training, out / name, method=method, seed=seed, resume=True, **settings
        ).folder
        model, images = load_model(folder), task.tuning if seed == TUNING_SEED else task.test
        vectors = features(
            model, images, "f6" if method == "none" else "embedding", precision="float32"
        ).values
        found = {method: scores(vectors, images, task.ways)}
        if method == "none":  # an embedding is centred by its batch norm, so the baseline may be too
            mean = features(model, task.training.images, "f6", precision="float32").values.mean(axis=0)
            found[BASELINE] = scores(vectors - mean, images, task.ways)
        write_json(record, found)
        shutil.rmtree(folder)
    return dict(json.loads(record.read_text()))


def main(data: Path, out: Path) -> None:
    def tuned(method: str, grid: list[dict[str, Any]]) -> dict[str, Any]:
        def merit(options: dict[str, Any]) -> float:
            return max(map(sum, run(data, out, method, options, TUNING_SEED).values()))

        return max(grid, key=merit) if len(grid) > 1 else grid[0]

    best = {method: tuned(method, grid) for method, grid in problem(data).grids.items()}

    def measured(method: str, options: dict[str, Any], seeds: tuple[int, ...]) -> dict[str, np.ndarray]:
        runs = [run(data, out, method, options, seed) for seed in seeds]
        return {variant: np.array([one[variant] for one in runs]) for variant in runs[0]}

    def show(method: str, options: dict[str, Any], seeds: tuple[int, ...]) -> None:
        baseline = measured("none", best["none"], seeds)[BASELINE]
        setting = ", ".join(f"{name}={value}" for name, value in options.items())
        for variant, own in measured(method, options, seeds).items():
            leads = (own - baseline)[:, 1]
            low, high = seed_interval(leads, problem(data).test.counts())
            lead = f"{100 * leads.mean():+.1f} ({100 * low:+.1f} to {100 * high:+.1f})" * (
                variant != BASELINE
            )
            rates = (f"{100 * rate:.1f}" for rate in own.mean(axis=0))
            print(
                "|", " | ".join([variant, setting, f"{seeds[0]}-{seeds[-1]}", *rates, lead]), "|", flush=True
            )

    print("| Method | Setting | Seeds | Recall@1 | 1-shot | 5-shot | 1-shot lead (95% interval) |")
    print("|---" * 7 + "|")
    for method, options in best.items():
        show(method, options, SEEDS)
    leader = max(list(best)[1:], key=lambda method: measured(method, best[method], SEEDS)[method].mean())
    for method in ("none", leader):
        show(method, best[method], FRESH_SEEDS)
    show("center", best["center"] | {"pull": 0}, SEEDS)  # the embedding's layers under cross-entropy alone


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
