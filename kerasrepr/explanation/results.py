"""What an explanation holds."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kerasrepr.notebook import Displayed, drawn, frame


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
        preferred: A picture made from noise to excite it. None for a dense unit, or a transformer's.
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
class Explanation(Displayed):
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

    def to_frame(self) -> Any:
        return frame([{"path": self.path, "label": self.label, "probability": self.probability}])

    def _pictures(self) -> Iterable[bytes]:
        from kerasrepr.explanation.drawing import draw_explanation

        return [drawn(lambda path: draw_explanation(self, path))]
