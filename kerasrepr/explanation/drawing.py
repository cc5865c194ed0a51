"""The pictures of an explanation."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from kerasrepr.explanation.results import Explanation, Simile
from kerasrepr.files import StrPath
from kerasrepr.reports.figures import figure
from kerasrepr.reports.lettering import legible

SIMILE_HEIGHT = 1.65


def draw_explanation(explanation: Explanation, path: StrPath) -> None:
    """Draw the image and its map, then any windows' votes or similes."""
    heights = [
        3.6,
        *[2.2] * math.ceil(len(explanation.votes) / 4),
        *[SIMILE_HEIGHT] * len(explanation.similes),
    ]
    with figure(path, 8, sum(heights)) as canvas:
        top, *rows = canvas.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        _draw_evidence(top, explanation)
        if explanation.votes:
            _draw_votes(rows, explanation)
        else:
            _draw_similes(rows, explanation.similes)


def draw_similes(similes: Sequence[Simile], path: StrPath) -> None:
    """Draw a row for each feature: the user's images with its activation maps, then what it prefers."""
    with figure(path, 9, SIMILE_HEIGHT * len(similes)) as canvas:
        _draw_similes(canvas.subfigures(len(similes), squeeze=False)[:, 0], similes)


def _draw_evidence(row: SubFigure, explanation: Explanation) -> None:
    left, right = row.subplots(1, 2)
    _show(left, explanation.picture, legible(Path(explanation.path).name, 44), 10)
    grey = explanation.picture.mean(axis=-1)
    _show(right, grey, f"{legible(explanation.label, 36)}: {explanation.probability:.1%}", 10)
    reach = np.abs(explanation.evidence).max() or 1
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "alpha": 0.65, "interpolation": "bilinear"}
    overlay = right.imshow(explanation.evidence, extent=right.images[0].get_extent(), **colours)
    row.colorbar(overlay, ax=right, shrink=0.8, label="against  \N{LEFT RIGHT ARROW}  for")


def _draw_votes(rows: Sequence[SubFigure], explanation: Explanation) -> None:
    cells = [axes for row in rows for axes in row.subplots(1, 4)]
    for axes in cells:
        axes.set_axis_off()
    for axes, vote in zip(cells, explanation.votes, strict=False):
        top, left, bottom, right = np.round(np.multiply(vote.box, explanation.picture.shape[:2] * 2)).astype(
            int
        )
        dimmed = explanation.picture // 3
        dimmed[top:bottom, left:right] = explanation.picture[top:bottom, left:right]
        _show(axes, dimmed, f"{legible(vote.label, 20)}: {vote.confidence:.0%}\nweight {vote.weight:.2f}", 9)


def _draw_similes(rows: Iterable[SubFigure], similes: Sequence[Simile]) -> None:
    for row, simile in zip(rows, similes, strict=True):
        title = f"{simile.layer} #{simile.channel}, for {legible(simile.favours, 24)}. Tied to: "
        row.suptitle(
            title + legible(", ".join(simile.ties), 70), x=0.01, ha="left", fontsize=9, weight="bold"
        )
        panels = []
        for example in simile.examples:
            panels.append((example.picture, example.label))
            if example.response.size > 1:
                panels.append((example.response, "activation"))
        if simile.preferred is not None:
            panels.append((simile.preferred, "made to excite it"))
        panels += [(example.patch(), example.label) for example in simile.references]
        for axes, panel in zip_longest(row.subplots(1, max(6, len(panels))), panels):
            axes.set_axis_off()
            if panel:
                _show(axes, panel[0], legible(panel[1], 18), 8)


def _show(axes: Axes, picture: np.ndarray, caption: str, size: int) -> None:
    axes.imshow(picture, cmap="gray")
    axes.set_title(caption, fontsize=size)
    axes.set_axis_off()
