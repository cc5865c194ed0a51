"""The curves of one model on one set of images, from its stored scores."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from kerasrepr.reports.lettering import shorten
from kerasrepr.reports.score_text import Scores

MOST_CURVES = 8
GUIDE: dict[str, Any] = {"color": "0.75", "linestyle": ":", "linewidth": 1}


def rocs(axes: Axes, curves: Mapping[str, list[float]], names: list[str]) -> list[Line2D]:
    lines = [axes.plot([0, *np.linspace(0, 1, len(curve))], [0, *curve])[0] for curve in curves.values()]
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.legend(lines, names, loc="lower right", fontsize=9)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
    return lines


def class_rocs(axes: Axes, scores: Scores, write: Callable[[str], str] = shorten) -> None:
    """Draw each class against the rest. Of many classes, the hardest."""
    curves = dict(sorted(scores["roc"].items(), key=lambda item: sum(item[1]))[:MOST_CURVES])
    rocs(axes, curves, list(map(write, curves)))


def calibration(axes: Axes, scores: Scores) -> None:
    stated, seen, share = np.array(scores["reliability"]).T
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.scatter(stated, seen, s=15 + 400 * share, alpha=0.8, clip_on=False)
    axes.set(xlabel="Stated probability", ylabel="Share that was true")


def decision(axes: Axes, scores: Scores) -> None:
    curve = scores["decision_curve"]
    axes.plot(curve["thresholds"], curve["model"], linewidth=2.5, label="Act on the model", zorder=3)
    axes.plot(curve["thresholds"], curve["everyone"], color="0.45", linestyle="--", label="Act on everyone")
    axes.axhline(0, color="black", linewidth=1, label="Act on no one")
    top = max(*curve["model"], *curve["everyone"], 0.01)
    axes.set(xlabel="Probability from which to act", ylabel="Net benefit", xlim=(0, 1))
    axes.set_ylim(-0.2 * top, 1.4 * top)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper right", fontsize=9)
