"""What a family's file declares, so that no other code needs to know its layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasrepr.models import heads
from kerasrepr.weights.convert import Tensors


@dataclass(frozen=True)
class Contract:
    """The layers that other code may rely on, and how other frameworks' checkpoints name them.

    Attributes:
        stages: The layers whose features are worth transferring, earliest first.
        classifiers: Those that give class scores in the family's own top, the main one first.
        hidden: The top's other layers with weights, which lie between a feature map and a classifier.
        token: The layer that gives a transformer's class token.
        convert: Takes a checkpoint's tensors, and returns them under our names and in our layouts.
        read_options: Takes those, and returns the builder's options that their shapes tell, with the
            input's "side" if they tell that too.
    """

    stages: tuple[str, ...]
    classifiers: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    token: str = ""
    convert: Callable[[Mapping[str, np.ndarray]], Tensors] | None = None
    read_options: Callable[[Tensors], dict[str, Any]] = lambda _: {}

    def classifies(self, layer: str) -> bool:
        """Return whether a layer gives class scores, in the family's own head or in a shared one."""
        return layer in (*self.classifiers, *heads.CLASSIFIERS)

    def in_head(self, layer: str) -> bool:
        """Return whether a layer with weights comes after the feature maps."""
        return self.classifies(layer) or layer in (*self.hidden, *heads.HIDDEN)


CONTRACTS: dict[str, Contract] = {}
"""By architecture. Each `Architecture` enters its own."""
