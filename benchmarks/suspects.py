"""How many changed labels a study puts in the first tenth of `suspects.csv`. Nothing is timed."""

import csv
from dataclasses import replace

import numpy as np

from benchmarks.suite import TASKS, load_task

CHANGED = 0.05


def measure(bench, tasks="busi,pacs", draws=3):
    for task in tasks.split(","):
        images = load_task(bench.data, task)
        found = [recovered(images, bench.scratch / f"{task}-{seed}", seed) for seed in range(int(draws))]
        early, listed = np.sum(found, axis=0)
        yield {
            "Set": TASKS[task],
            "Images": f"{len(images):,}",
            "Changed labels in the first tenth": f"{early / listed:.0%}",
            "In each draw": ", ".join(f"{hits} of {total}" for hits, total in found),
        }


def recovered(images, folder, seed):
    """Give some images another class at random. Return how many are listed early, and how many at all."""
    import kerasrepr

    rng, labels, classes = np.random.default_rng(seed), images.labels.copy(), len(images.class_names)
    rows = rng.choice(len(labels), round(CHANGED * len(labels)), replace=False)
    labels[rows] = (labels[rows] + rng.integers(1, classes, len(rows))) % classes
    kerasrepr.study(replace(images, labels=labels), folder, methods="auto", repeats=1, anonymous=True)
    with (folder / "suspects.csv").open(newline="", encoding="utf-8") as file:
        changed = np.isin([row["path"] for row in csv.DictReader(file)], images.paths[rows])
    return int(changed[: len(changed) // 10].sum()), int(changed.sum())
