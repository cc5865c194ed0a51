"""The plots of a study's report, from the content of its `results.json`."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from kerasrepr.reports import diagnostic_plots
from kerasrepr.reports.figures import figure
from kerasrepr.reports.lettering import shorten
from kerasrepr.reports.score_text import Scores
from kerasrepr.reports.study_flow import draw_flow
from kerasrepr.reports.study_text import Results

MOST_NAMED = 12

Plot = Callable[[Axes], None]


def draw_all(results: Results, folder: Path) -> dict[str, Path]:
    """Save each plot that the results allow as an SVG file, and return the files by name."""
    for stale in folder.glob("test_*.svg"):  # an interrupted attempt may have had an outside set
        stale.unlink()
    rivals = {name: scores for name, scores in results["methods"].items() if name != "auto"}
    plots = _of_one_set(results["methods"]["auto"], results, rivals)
    flows = {"flow": (results["audit"], "the source", "Cross-validated, then fitted")}
    if test := results.get("test"):
        plots |= {f"test_{name}": plot for name, plot in _of_one_set(test, results, {}).items()}
        flows["test_flow"] = test["audit"], "the outside set", "Scored once"
    if set(results["layers"]) & set(rivals):
        plots["layers"] = lambda axes: _layers(axes, results)
    if curve := results.get("learning_curve"):
        plots["learning"] = lambda axes: _learning(axes, curve["points"])
    files = {name: folder / f"{name}.svg" for name in (*plots, *flows)}
    for name, draw in plots.items():
        with figure(files[name], 4.4, 3.8) as canvas:
            draw(canvas.subplots())
    for name, (audit, source, use) in flows.items():
        draw_flow(files[name], audit, results["classes"], source, use)
    return files


def draw_leading(results: Results, path: Path) -> None:
    """Draw the confusion matrix and the ROC curves of the set that the headline is about."""
    plots = _of_one_set(results.get("test") or results["methods"]["auto"], results, {})
    with figure(path, 8.8, 3.8) as canvas:
        for place, name in enumerate(("confusion", "roc"), start=1):
            if name in plots:
                plots[name](canvas.add_subplot(1, 2, place))


def _of_one_set(scores: Scores, results: Results, rivals: Results) -> dict[str, Plot]:
    plots: dict[str, Plot] = {
        "confusion": lambda axes: _confusion(axes, np.array(scores["confusion"]), results["classes"]),
        "calibration": lambda axes: diagnostic_plots.calibration(axes, scores),
    }
    if scores["roc"] and results["positive"]:
        plots["roc"] = lambda axes: _method_rocs(axes, scores, rivals, results["positive"])
    elif scores["roc"]:
        plots["roc"] = lambda axes: diagnostic_plots.class_rocs(axes, scores)
    if scores.get("decision_curve"):
        plots["decision"] = lambda axes: diagnostic_plots.decision(axes, scores)
    return plots


def _method_rocs(axes: Axes, auto: Scores, rivals: Results, positive: str) -> None:
    """Draw `auto` with its decision, the best three others and the shortcut."""
    best = sorted(set(rivals) - {"shortcut"}, key=lambda name: (-rivals[name]["auc"], name))[:3]
    shown = {"auto": auto} | {name: rivals[name] for name in (*best, "shortcut") if name in rivals}
    curves = {f"{name} ({own['auc']:.3f})": own["roc"][positive] for name, own in shown.items()}
    diagnostic_plots.rocs(axes, curves, list(curves))[0].set(linewidth=2.5, zorder=3)
    axes.plot(1 - auto["specificity"], auto["sensitivity"], "o", color="C0", zorder=4)


def _confusion(axes: Axes, counts: np.ndarray, classes: list[str]) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(*[np.arange(len(counts))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Decided", ylabel="True", ylim=(len(counts) - 0.5, -0.5))
    if len(counts) > MOST_NAMED:
        return
    few, places = len(counts) <= 3, range(len(counts))
    size = 11 if few else 9 if len(counts) <= 8 else 7
    names = [textwrap.fill(shorten(name, 36), 12) if few else shorten(name) for name in classes]
    level = few or max(map(len, names)) * len(names) <= 30
    slant: dict[str, Any] = {} if level else {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(places, names, fontsize=min(size, 10), **slant)
    axes.set_yticks(places, names, fontsize=min(size, 10))
    for (row, column), value in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black" if value else "0.7"
        written = f"{round(value, 1 if few or value < 100 else 0):g}"
        axes.text(column, row, written, ha="center", va="center", color=colour, size=size)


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


def _learning(axes: Axes, points: list[Scores]) -> None:
    places = np.log2([point["groups"] for point in points])
    low, high = np.array([point["intervals"]["balanced_accuracy"] for point in points]).T
    axes.vlines(places, low, high, alpha=0.6)
    axes.plot(places, [point["balanced_accuracy"] for point in points], "o-")
    axes.set_xticks(places, [f"{point['groups']:,.0f}" for point in points])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Groups trained on", ylabel="Balanced accuracy")
    axes.margins(x=0.1)
