"""Tuning each variant on validation images with one seed, and scoring it on test images with others."""

import argparse
import json
import shutil
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import kerasrepr
from kerasrepr.data.imageset import texts
from kerasrepr.scoring import seed_interval
from kerasrepr.training.training_data import TrainingData

TUNING_SEED, SEEDS = 0, (1, 2, 3)


@dataclass
class Experiment:
    """Variants that share a network, images and `common` options.

    `variants` gives each one's settings, of which it keeps the best on validation. The first is the baseline,
    and the variant with the largest lead over it runs again on fresh seeds. `inputs` gives the teacher,
    weights or target of those that have any.
    """

    title: str
    network: str
    images: TrainingData
    common: dict
    variants: dict[str, list[dict]]
    inputs: dict[str, dict] = field(default_factory=dict)
    fresh_seeds: range = range(4, 7)


def arguments(description, *more):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "out", *more):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", default="", help="Run the experiments whose titles hold this text.")
    parser.add_argument(
        "--seconds", type=float, default=np.inf, help="Then stop, with status 3, to go on later."
    )
    return parser.parse_args()


def draw(images, split, *counts):
    """Return disjoint random samples of one split, each with that many images of every class."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(images.splits == split))
    by_class = [rows[images.labels[rows] == label] for label in range(len(images.class_names))]
    return [
        np.sort(np.concatenate([own[stop - count : stop] for own in by_class]))
        for count, stop in zip(counts, np.cumsum(counts), strict=True)
    ]


def divided(images, **splits):
    names = texts(name for name, rows in splits.items() for _ in rows)
    return TrainingData(replace(images.take(np.concatenate(list(splits.values()))), splits=names))


class Runs:
    """Trains each run once, and keeps its scores in `out/scores.jsonl` by network and options.

    Another teacher needs another `out`.
    """

    def __init__(self, out, seconds):
        out.mkdir(parents=True, exist_ok=True)
        self.folder, self.file, self.deadline = out / "run", out / "scores.jsonl", time.monotonic() + seconds
        self.file.touch()
        self.done = dict(map(json.loads, self.file.read_text().splitlines()))

    def score(self, experiment, variant, setting, seed, split):
        options = {**experiment.common, **setting, "seed": seed}
        key = json.dumps([experiment.network, options], sort_keys=True)
        if key not in self.done:
            if time.monotonic() > self.deadline:
                sys.exit(3)
            shutil.rmtree(self.folder, ignore_errors=True)
            options |= experiment.inputs.get(variant, {})
            run = kerasrepr.train(experiment.network, experiment.images, self.folder, **options)
            self.done[key] = {name: scores["balanced_accuracy"] for name, scores in run.results.items()}
            with self.file.open("a") as file:
                print(json.dumps([key, self.done[key]]), file=file)
        return self.done[key][split]


def report(experiments, options):
    runs = Runs(options.out, options.seconds)
    for experiment in experiments:
        if options.only in experiment.title:
            _report(experiment, runs)


def _report(experiment, runs):
    best = {
        variant: max(settings, key=lambda each: runs.score(experiment, variant, each, TUNING_SEED, "val"))
        for variant, settings in experiment.variants.items()
    }
    baseline, *others = best

    def scores(variant, seeds):
        return np.array([runs.score(experiment, variant, best[variant], seed, "test") for seed in seeds])

    def row(variant, seeds):
        own, counts = scores(variant, seeds), experiment.images.images.split("test").counts()
        leads = own - scores(baseline, seeds)
        low, high = seed_interval(leads, counts)
        lead = f"{100 * leads.mean():+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
        chosen = ", ".join(f"{name}={value}" for name, value in best[variant].items() if name != "method")
        cells = (
            variant,
            chosen,
            f"{seeds[0]}-{seeds[-1]}",
            f"{100 * own.mean():.1f}",
            lead * (variant != baseline),
        )
        return f"| {' | '.join(cells)} |"

    rows = [row(variant, SEEDS) for variant in best]
    leader = max(others, key=lambda variant: scores(variant, SEEDS).mean())
    if scores(leader, SEEDS).mean() > scores(baseline, SEEDS).mean():
        rows += [row(variant, experiment.fresh_seeds) for variant in (baseline, leader)]
    head = "| Method | Chosen setting | Seeds | Accuracy (%) | Lead (95% interval) |\n|---|---|---|---|---|"
    print(f"\n{experiment.title}\n", head, *rows, sep="\n", flush=True)
