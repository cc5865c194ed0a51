"""What all plots share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from kerasrepr.files import StrPath, atomic
from kerasrepr.reports.lettering import fallback_families

STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.fonttype": "none",  # text stays text, which the reader's own fonts draw
    "text.parse_math": False,  # a class named $x$ stays text
}


@contextmanager
def figure(path: StrPath, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of that size in inches, and save it to `path` when the block ends."""
    with matplotlib.rc_context(STYLE):
        canvas = Figure(figsize=(width, height))
        yield canvas
        for text in canvas.findobj(Text):
            text.set_fontfamily([*text.get_fontfamily(), *fallback_families(text.get_text())])
        with atomic(path) as staged, warnings.catch_warnings():
            if staged.suffix == ".svg":
                warnings.filterwarnings("ignore", "Glyph")
            canvas.savefig(staged)
