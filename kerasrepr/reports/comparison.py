"""The plot of a comparison: each variant's scores, and its paired difference from the first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kerasrepr.files import StrPath
from kerasrepr.reports.figures import figure


def plot_comparison(rows: Sequence[Mapping[str, Any]], path: StrPath) -> None:
    """Plot the rows of `comparison.json`. With several sizes of training set, it is a learning curve."""
    variants = list(dict.fromkeys(row["variant"] for row in rows))
    sizes = list(dict.fromkeys(row["per_class"] for row in rows))
    with figure(path, 8.5, 3.6) as canvas:
        scores, differences = canvas.subplots(1, 2, sharex=True)
        for index, variant in enumerate(variants):
            own, color = [row for row in rows if row["variant"] == variant], f"C{index}"
            places = np.arange(len(sizes)) + 0.4 * ((index + 0.5) / len(variants) - 0.5)
            seeds = 100 * np.array([row["scores"] for row in own])
            scores.plot(places, seeds, ".", color=color, alpha=0.35)
            scores.plot(places, seeds.mean(axis=1), "o-", color=color, label=variant)
            if index:
                lows, highs = 100 * np.array([row["interval"] for row in own]).T
                differences.errorbar(
                    places, (lows + highs) / 2, (highs - lows) / 2, fmt="o", color=color, capsize=4
                )
        differences.axhline(0, color="C0", linewidth=1)
        scores.set_title("Balanced accuracy (%): seeds and mean")
        differences.set_title(f"Points over {variants[0]}, with 95% interval")
        for axes in (scores, differences):
            axes.set_xticks(range(len(sizes)), [str(size or "all") for size in sizes])
            axes.set(xlabel="Training images per class", xlim=(-0.5, len(sizes) - 0.5))
        canvas.legend(loc="outside right center")
