"""What all plots share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from kerasrepr.files import StrPath, atomic

STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "text.parse_math": False,  # a class named $x$ stays text
}


@contextmanager
def figure(path: StrPath, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of that size in inches, and save it to `path` when the block ends."""
    with matplotlib.rc_context(STYLE):
        canvas = Figure(figsize=(width, height))
        yield canvas
        with atomic(path) as staged:
            canvas.savefig(staged)
