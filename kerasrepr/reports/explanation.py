"""What an explanation holds, and its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from kerasrepr.files import StrPath
from kerasrepr.reports.figures import figure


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
        examples: The user's images that excite it most. These are patient data.
        references: The reference images that excite it most, if any were given.
    """

    layer: str
    channel: int
    favours: str
    ties: tuple[str, ...]
    examples: tuple[Example, ...]
    references: tuple[Example, ...] = ()


def draw_similes(similes: Sequence[Simile], path: StrPath) -> None:
    """Draw a row for each feature: the user's images beside their activation maps, then the references."""
    columns = max(2 * len(simile.examples) + len(simile.references) for simile in similes)
    with figure(path, max(6, 1.25 * columns), 1.75 * len(similes)) as canvas:
        for simile, row in zip(similes, canvas.subfigures(len(similes), squeeze=False)[:, 0], strict=True):
            title = f"{simile.layer} channel {simile.channel}, for {simile.favours}: like {', '.join(simile.ties)}"
            row.suptitle(title, x=0.005, ha="left", fontsize=9)
            cells = iter(row.subplots(1, columns, squeeze=False)[0])
            for example in simile.examples:
                _show(next(cells), example.picture, example.label)
                _show(next(cells), example.response, "activation")
            for example in simile.references:
                _show(next(cells), example.patch(), example.label)
            for unused in cells:
                unused.set_axis_off()


def _show(axes: Axes, picture: np.ndarray, caption: str) -> None:
    axes.imshow(picture, cmap="gray")
    axes.set_title(caption, fontsize=8)
    axes.set_axis_off()
