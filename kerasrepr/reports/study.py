"""A study's `report.html`: one file that needs nothing else."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from kerasrepr.files import atomic
from kerasrepr.reports import score_text, study_text
from kerasrepr.reports.study_checklist import checklist
from kerasrepr.reports.study_figures import draw_all

RESULTS, FORMAT_VERSION = "results.json", 1
"""The file that a report is made from, and the version of its format."""


@dataclass(frozen=True, eq=False)
class Picture:
    """One of the user's images as uint8 RGB, with its file's name and a caption."""

    pixels: np.ndarray
    name: str
    caption: str

    @property
    def address(self) -> str:
        encoded = io.BytesIO()
        Image.fromarray(self.pixels).save(encoded, "JPEG", quality=85)
        return _inline(encoded.getvalue(), "image/jpeg")


@dataclass(frozen=True)
class Gallery:
    """Misclassified images, sample segmentations and what draws the most useful features."""

    errors: Sequence[Picture] = ()
    masks: Sequence[Picture] = ()
    draw_similes: Callable[[Path], None] | None = None


def write_report(folder: Path, results: study_text.Results, gallery: Gallery) -> None:
    """Write `report.html`, and its plots as vector files under `figures`."""
    files = draw_all(results, folder / "figures")
    if gallery.draw_similes:
        files["similes"] = folder / "figures" / "similes.jpg"
        gallery.draw_similes(files["similes"])
    kinds = {".svg": "image/svg+xml", ".jpg": "image/jpeg"}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("study.html.jinja").render(
        results=results,
        gallery=gallery,
        figures={name: _inline(file.read_bytes(), kinds[file.suffix]) for name, file in files.items()},
        checklist=checklist(results),
        text=study_text,
        score=score_text,
    )
    with atomic(folder / "report.html") as staged:
        staged.write_text(page.lstrip(), encoding="utf-8", errors="replace")


def _inline(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
