"""What an explanation holds, and its pictures."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from kerasrepr.files import StrPath
from kerasrepr.reports.figures import figure
from kerasrepr.reports.lettering import legible

SIMILE_HEIGHT = 1.65


@dataclass(frozen=True, eq=False)
class Example:
    """One feature's response to one image.

    Attributes:
        path: The image.
        label: Its class.
        picture: What the network saw of it, as uint8 RGB.
        response: The activation map, (rows, columns). A dense unit's is 1x1.
    """

    path: str
    label: str
    picture: np.ndarray
    response: np.ndarray

    def patch(self) -> np.ndarray:
        """Return the part of the picture around the strongest response: five cells of the map each way."""
        peak = np.unravel_index(self.response.argmax(), self.response.shape)
        box = []
        for cell, cells, pixels in zip(peak, self.response.shape, self.picture.shape, strict=False):
            side = min(pixels, max(pixels // 4, 5 * pixels // cells))
            start = int(np.clip((cell + 0.5) * pixels / cells - side / 2, 0, pixels - side))
            box.append(slice(start, start + side))
        return self.picture[tuple(box)]


@dataclass(frozen=True, eq=False)
class Simile:
    """A transferred feature, and what it stood for in the task that the network first learned.

    Attributes:
        layer: The backbone's layer.
        channel: The channel or unit of that layer.
        favours: The user's class that a high value speaks for.
        ties: The backbone's own classes that the feature raises most, strongest first.
        preferred: A picture made from noise to excite it. None for a dense unit.
        references: The reference images that excite it most, if any were given.
        examples: The user's images that excite it most. These are patient data.
    """

    layer: str
    channel: int
    favours: str
    ties: tuple[str, ...]
    preferred: np.ndarray | None
    references: tuple[Example, ...] = ()
    examples: tuple[Example, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return all but the pictures and the user's images."""
        named = {
            "layer": self.layer,
            "channel": self.channel,
            "favours": self.favours,
            "ties": list(self.ties),
        }
        return {**named, "reference_classes": [example.label for example in self.references]}


@dataclass(frozen=True)
class Vote:
    """One window of Dynamic Attention Pooling.

    Attributes:
        box: Its top, left, bottom and right, as fractions of the feature map.
        weight: Its share of the fused prediction.
        label: The class that it votes for.
        confidence: Its probability for that class.
        support: Its probability for the class being explained.
    """

    box: tuple[float, float, float, float]
    weight: float
    label: str
    confidence: float
    support: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model gives one image its probability for one class.

    Attributes:
        path: The image.
        picture: What the model saw of it, as uint8 RGB.
        label: The class explained.
        probability: The model's, for that class.
        evidence: The class activation map, (rows, columns). Its mean is the class's logit less the mean
            logit of all classes, so positive cells speak for the class and negative ones against it.
        votes: Each window's, for a model with Dynamic Attention Pooling.
        similes: A study's best features, each with its response to this image.
        figure: The file that shows all this, if one was drawn.
    """

    path: str
    picture: np.ndarray
    label: str
    probability: float
    evidence: np.ndarray
    votes: tuple[Vote, ...] = ()
    similes: tuple[Simile, ...] = ()
    figure: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "label": self.label,
            "probability": self.probability,
            "figure": self.figure,
            "votes": [asdict(vote) for vote in self.votes],
            "similes": [simile.to_json() for simile in self.similes],
        }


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
