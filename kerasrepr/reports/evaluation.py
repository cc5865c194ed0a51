"""The pictures of an evaluation."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from kerasrepr.files import StrPath
from kerasrepr.reports import diagnostic_plots
from kerasrepr.reports.figures import figure
from kerasrepr.reports.lettering import legible

MOST_CLASSES = 25
"""A confusion plot shows at most this many: those with the lowest recall."""


def confusion(
    labels: np.ndarray, decisions: np.ndarray, class_names: Sequence[str]
) -> tuple[np.ndarray, list[str], list[str]]:
    """Return counts by true and predicted class, with the names of the rows and of the columns."""
    present, totals = np.unique(labels, return_counts=True)
    recall = np.bincount(labels, labels == decisions)[present] / totals
    shown = np.sort(present[np.lexsort((-totals, recall))[:MOST_CLASSES]])
    place = np.full(len(class_names), len(shown))  # all other classes share the last place
    place[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1,) * 2, int)
    np.add.at(counts, (place[labels], place[decisions]), 1)
    names = [class_names[index] for index in shown]
    if counts[:-1, -1].any():
        return counts[:-1], names, [*names, "(any other)"]
    return counts[:-1, :-1], names, names


def plot_confusion(
    labels: np.ndarray, decisions: np.ndarray, class_names: Sequence[str], path: StrPath
) -> None:
    counts, rows, columns = confusion(labels, decisions, class_names)
    shares = counts / counts.sum(axis=1, keepdims=True)
    side = 3.5 + 0.33 * len(columns)
    with figure(path, side, side) as canvas:
        axes = canvas.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=8)
        axes.set_yticks(range(len(rows)), map(legible, rows))
        axes.set_xticks(
            range(len(columns)), map(legible, columns), rotation=45, ha="right", rotation_mode="anchor"
        )
        axes.set(xlabel="Predicted", ylabel="True")
        if len(rows) < (present := len(np.unique(labels))):
            axes.set_title(f"The {len(rows)} of {present:,} classes with the lowest recall")


def plot_curve(name: str, details: Mapping[str, Any], path: StrPath) -> None:
    """Draw the "roc", "calibration" or "decision" curve of an evaluation's details."""
    with figure(path, 5, 4.4) as canvas:
        axes = canvas.subplots()
        if name == "roc":
            diagnostic_plots.class_rocs(axes, details, legible)
        elif name == "calibration":
            diagnostic_plots.calibration(axes, details)
        else:
            diagnostic_plots.decision(axes, details)
        if details["positive"]:
            axes.set_title(f"Positive class: {legible(details['positive'])}", size=10)


def plot_mistakes(images: Iterable[np.ndarray], captions: Sequence[str], path: StrPath) -> None:
    columns = min(len(captions), 6)
    rows = math.ceil(len(captions) / columns)
    with figure(path, 2 * columns, 2.7 * rows) as canvas:
        for number, (image, caption) in enumerate(zip(images, captions, strict=True), start=1):
            thumbnail = Image.fromarray(image)
            thumbnail.thumbnail((256, 256))
            axes = canvas.add_subplot(rows, columns, number)
            axes.imshow(thumbnail)
            axes.set_title("\n".join(legible(line, 30) for line in caption.splitlines()), size=8)
            axes.set_axis_off()
