import logging
from types import SimpleNamespace

import IPython
import pytest
from IPython.display import DisplayHandle

from kerasrepr import load_images, notebook, predict, progress


@pytest.fixture
def shown(monkeypatch):
    """Stand in for a kernel, and collect what is displayed."""
    found = []
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=None))
    for name in ("display", "update"):
        monkeypatch.setattr(DisplayHandle, name, lambda self, content: found.append(content.data))
    return found


def test_a_long_job_shows_a_bar_and_clears_it_and_a_short_one_shows_nothing(shown, monkeypatch):
    list(progress.track(range(3), "Short", 3))
    assert not shown
    monkeypatch.setattr(notebook, "REDRAW_SECONDS", 0)
    list(progress.track(range(3), "<b>", 3))
    assert '&lt;b&gt; <progress value="2" max="3">' in shown[1] and shown[-1] == ""


def test_remarks_reach_the_cell(shown, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    notebook.show_remarks(logger := logging.getLogger("remarks"))
    logger.info("Left out 3 images.")
    assert capsys.readouterr().out == "Left out 3 images.\n"


def test_results_show_as_tables_in_which_names_stay_text(by_colour, colours):
    answers = predict(by_colour(("<script>", "green", "blue")), colours)
    assert len(answers.to_frame()) == 72
    for table in (answers._repr_html_(), answers[-1]._repr_html_()):
        assert "<td>&lt;script&gt;</td>" in table and "<script" not in table
    assert load_images(colours)._repr_html_().count("<td>24</td>") == 3
