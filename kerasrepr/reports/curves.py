"""A run's learning curves."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.ticker import MaxNLocator, PercentFormatter

from kerasrepr.files import StrPath
from kerasrepr.reports.figures import figure


def plot_curves(history: Sequence[Mapping[str, float]], path: StrPath) -> None:
    """Plot loss and accuracy by epoch."""
    epochs = [row["epoch"] for row in history]
    with figure(path, 8, 3.2) as canvas:
        for axes, metric in zip(canvas.subplots(1, 2), ("loss", "accuracy"), strict=True):
            axes.plot(
                epochs, [row.get(metric, math.nan) for row in history], ".-", label="training, augmented"
            )
            axes.plot(
                epochs, [row.get(f"val_{metric}", math.nan) for row in history], ".-", label="validation"
            )
            axes.set(xlabel="Epoch", title=metric.capitalize())
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
