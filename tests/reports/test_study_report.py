"""A study's page, from stored results and from changed copies of them."""

import copy
import json
from pathlib import Path

import pytest

from kerasrepr.reports import study_text
from kerasrepr.reports.study import Gallery, write_report
from kerasrepr.transfer import Study

FOLDER = Path(__file__).parents[1] / "stored/study-1"
STORED = json.loads((FOLDER / "results.json").read_text())


def test_the_results_of_an_earlier_release_still_give_a_page(tmp_path):
    write_report(tmp_path, STORED, Gallery())
    page = (tmp_path / "report.html").read_text()
    first_screen = page[: page.index("<details")]
    assert "100.0%" in first_screen and "Decisions in cross-validation" in first_screen
    assert "For you to add" in page and "<details open" not in page


def with_outside(sensitivity, interval):
    results = copy.deepcopy(STORED) | {"classes": ["well", "ill"], "positive": "ill"}
    test = results["test"] = copy.deepcopy(results["methods"]["auto"])
    test["audit"] = results["audit"] | {"images": 80, "counts": [40, 40]}
    test["sensitivity"], test["intervals"]["sensitivity"] = sensitivity, interval
    return results


def test_an_outside_set_leads_the_headline():
    headline = study_text.headline(with_outside(0.5, [0.35, 0.65]))
    assert headline.startswith("On an outside set of 80 images")
    assert headline.index("sensitivity was 50.0%") < headline.index("Cross-validation")


@pytest.mark.parametrize(("outside", "warns"), [((0.5, [0.35, 0.65]), True), ((0.95, [0.83, 0.99]), False)])
def test_a_clear_fall_on_the_outside_set_is_a_warning(outside, warns):
    warnings = study_text.warnings_for(with_outside(*outside))
    assert any(warning.startswith("Sensitivity fell from 100.0%") for warning in warnings) == warns


def test_a_notebook_shows_a_study_as_its_methods_and_plots():
    pytest.importorskip("pandas")
    done = Study.open(FOLDER)
    assert done.to_frame().set_index("method").loc["auto", "balanced_accuracy"] == 1
    assert done._repr_html_().count("<img") == 1 and Path(done) == FOLDER
