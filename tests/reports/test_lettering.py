import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from kerasrepr.explanation.drawing import draw_explanation
from kerasrepr.explanation.results import Explanation
from kerasrepr.reports import lettering
from kerasrepr.reports.evaluation import plot_confusion, plot_mistakes
from kerasrepr.reports.figures import figure

PICTURE = np.zeros((8, 8, 3), "uint8")


@pytest.fixture(autouse=True)
def _one_installed_font(monkeypatch, tmp_path):
    """STIX, which comes with Matplotlib, has the hiragana の and no other CJK character."""
    (tmp_path / "damaged.ttf").write_bytes(b"no")
    fonts = [tmp_path / "damaged.ttf", Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf")]
    monkeypatch.setattr(lettering, "_installed", lambda: list(map(str, fonts)))
    lettering._family.cache_clear()
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each box that it draws
        yield
    lettering._family.cache_clear()


def test_a_character_is_kept_if_any_font_has_it_and_is_spelled_if_none_has():
    assert lettering.legible("é Ж の 猫") == "é Ж の \\u732b"
    assert lettering.fallback_families("é の") == ["STIXGeneral"]


def test_no_picture_draws_a_box(tmp_path):
    names = ["猫の", "고양이\t"]
    plot_confusion(np.arange(2), np.arange(2), names, tmp_path / "confusion.png")
    plot_mistakes([PICTURE], ["\n".join(names)], tmp_path / "mistakes.png")
    draw_explanation(Explanation("の猫.png", PICTURE, names[0], 0.5, np.eye(2)), tmp_path / "map.png")
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_a_vector_plot_keeps_the_text(tmp_path):
    with figure(tmp_path / "plot.svg", 2, 2) as canvas:
        canvas.suptitle("猫")
    assert "猫" in (tmp_path / "plot.svg").read_text(encoding="utf-8")
