"""The plots of a study's report, from the content of its `results.json`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from kerasrepr.reports.figures import figure
from kerasrepr.reports.lettering import shorten
from kerasrepr.reports.study_text import Results

MOST_CURVES, MOST_NAMED = 8, 12
_GUIDE: dict[str, Any] = {"color": "0.75", "linestyle": ":", "linewidth": 1}


def draw_all(results: Results, folder: Path) -> dict[str, Path]:
    """Save each plot that the results allow as an SVG file, and return the files by name."""
    plots: dict[str, Callable[[Axes, Results], None]] = {
        "roc": _roc,
        "confusion": _confusion,
        "calibration": _calibration,
    }
    if set(results["layers"]) & set(results["methods"]):
        plots["layers"] = _layers
    files = {name: folder / f"{name}.svg" for name in plots}
    for name, draw in plots.items():
        with figure(files[name], 4.4, 3.8) as canvas:
            draw(canvas.subplots(), results)
    return files


def _roc(axes: Axes, results: Results) -> None:
    """With two classes, a curve for each of the best methods. With more, `auto`'s for each class."""
    methods = results["methods"]
    if positive := results["positive"]:
        others = sorted(set(methods) - {"auto", "shortcut"}, key=lambda name: (-methods[name]["auc"], name))
        shown = ["auto", *others[:3], "shortcut"]
        curves = {f"{name} ({methods[name]['auc']:.3f})": methods[name]["roc"][positive] for name in shown}
        axes.plot(
            1 - methods["auto"]["specificity"], methods["auto"]["sensitivity"], "o", color="C0", zorder=4
        )
    else:
        curves = dict(sorted(methods["auto"]["roc"].items(), key=lambda item: sum(item[1]))[:MOST_CURVES])
    lines = [axes.plot([0, *np.linspace(0, 1, len(curve))], [0, *curve])[0] for curve in curves.values()]
    if positive:
        lines[0].set(linewidth=2.5, zorder=3)
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.legend(lines, list(curves if positive else map(shorten, curves)), loc="lower right", fontsize=9)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")


def _confusion(axes: Axes, results: Results) -> None:
    counts = np.array(results["methods"]["auto"]["confusion"])
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="Decided", ylabel="True")
    if len(counts) <= MOST_NAMED:
        names, size = [shorten(name) for name in results["classes"]], 10 if len(counts) <= 4 else 7
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(counts) > 2 else {}
        axes.set_xticks(range(len(names)), names, fontsize=size, **slant)
        axes.set_yticks(range(len(names)), names, fontsize=size)
        for (row, column), value in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, f"{round(value, 1):g}", ha="center", va="center", color=colour, size=size)


def _calibration(axes: Axes, results: Results) -> None:
    stated, seen, share = np.array(results["methods"]["auto"]["reliability"]).T
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.scatter(stated, seen, s=15 + 400 * share, alpha=0.8)
    axes.set(xlabel="Stated probability", ylabel="Share that was true")


def _layers(axes: Axes, results: Results) -> None:
    methods = results["methods"]
    names = [*(layer for layer in results["layers"] if layer in methods), "auto"]
    for place, name in enumerate(names):
        colour = "C0" if name == "auto" else "0.35"
        axes.vlines(place, *methods[name]["intervals"]["balanced_accuracy"], color=colour)
        axes.plot(place, methods[name]["balanced_accuracy"], "o", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=30 * (sum(map(len, names)) > 32))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylabel="Balanced accuracy", xlim=(-0.5, len(names) - 0.5))
