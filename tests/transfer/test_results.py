import pytest

from kerasrepr.transfer.results import shortcut_is_near


def method(balanced, auc, doubt=0.06):
    scores = {"balanced_accuracy": balanced, "auc": auc}
    intervals = {key: [value - doubt, value + doubt] for key, value in scores.items()}
    return {**scores, "intervals": intervals, "confusion": [[0] * 4] * 4}


@pytest.mark.parametrize(
    ("shortcut", "warns"),
    [
        (method(0.61, 0.81), True),
        (method(0.50, 0.62), True),
        (method(0.33, 0.58), False),
        (method(0.50, 0.70, doubt=0.3), False),
    ],
)
def test_a_shortcut_matters_when_it_is_clear_and_a_good_part_of_the_models_lead(shortcut, warns):
    assert shortcut_is_near({"auto": method(0.81, 0.96), "shortcut": shortcut}) == warns
