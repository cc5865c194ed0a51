"""The flow diagram of a study: the images that were read, those left out and why, and those scored."""

import textwrap
from pathlib import Path
from typing import Any

from kerasrepr.data.wording import count
from kerasrepr.reports.figures import figure
from kerasrepr.reports.lettering import shorten
from kerasrepr.reports.study_text import Results

MOST_NAMED = 8
WIDTH, LINE = 4.4, 0.19
"""In inches. The diagram is laid out in lines of text."""


def draw_flow(path: Path, audit: Results, classes: list[str], source: str, use: str) -> None:
    left_out = audit["excluded"]
    reasons = [
        line
        for reason, size in left_out.items()
        for line in textwrap.wrap(f"{size:,}: {reason}", 30, subsequent_indent="\N{NO-BREAK SPACE}" * 3)
    ]
    sizes = [f"{shorten(name, 30)}: {size:,}" for name, size in zip(classes, audit["counts"], strict=True)]
    first = [f"{count(audit['images'] + sum(left_out.values()))} in {source}"]
    aside = [f"{count(sum(left_out.values()))} left out" if left_out else "None left out", *reasons]
    last = [
        f"{count(audit['images'])} in {count(audit['groups'], 'group')}",
        use,
        *(sizes if len(sizes) <= MOST_NAMED else [count(len(sizes), "class")]),
    ]
    middle, bottom = 3, len(aside) + 5
    height = bottom + len(last) + 1.2
    with figure(path, WIDTH, LINE * height + 0.1) as canvas:
        axes = canvas.subplots()
        axes.set(xlim=(-0.01, 1.01), ylim=(height, -0.2))
        axes.set_axis_off()
        for lines, left, right, top in ((first, 0, 0.8, 0), (aside, 0.3, 1, middle), (last, 0, 0.8, bottom)):
            axes.fill_between([left, right], top, top + len(lines) + 1, facecolor="#f4f6f9", edgecolor="0.35")
            for row, line in enumerate(lines):
                weight = "normal" if row else "bold"
                axes.text(left + 0.03, top + row + 1.05, line, va="center", size=9.5, weight=weight)
        arrow: dict[str, Any] = {"arrowstyle": "-|>", "color": "0.35", "shrinkA": 0, "shrinkB": 0}
        branch = middle + (len(aside) + 1) / 2
        axes.annotate("", (0.15, bottom), (0.15, 2), arrowprops=arrow)
        axes.annotate("", (0.3, branch), (0.15, branch), arrowprops=arrow)
