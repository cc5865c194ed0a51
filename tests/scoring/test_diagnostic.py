from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from kerasrepr.scoring import Predictions, diagnostic


def table(labels, chances):
    return Predictions(labels, np.arange(len(labels)), chances.argmax(axis=1)[None, :, None], chances[None])


def answers(labels, skill=1.5, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(labels), labels.max() + 1))
    odds = np.exp((noise + skill * np.eye(noise.shape[1])[labels]).round())  # with ties
    chances = odds / odds.sum(axis=1, keepdims=True)
    return table(labels, chances)


def summary(labels, groups, given, **options):
    return diagnostic.summaries({"auto": replace(given, labels=labels, groups=groups)}, **options)["auto"]


@pytest.mark.parametrize("classes", [2, 4])
def test_weighted_rates_equal_scikit_learns(classes):
    labels = np.minimum(np.arange(150) % 5, classes - 1)
    given, weights = answers(labels), np.random.default_rng(1).integers(3, size=150).astype(float)
    rates = diagnostic.rates(given, weights[None])
    decided, chances = given.decided[0], given.probabilities[0]
    weighted, average = {"sample_weight": weights}, "binary" if classes == 2 else "macro"
    judged = range(classes == 2, classes)
    curves = [
        metrics.roc_curve(labels == k, chances[:, k], drop_intermediate=False, **weighted) for k in judged
    ]
    expected = {
        "accuracy": metrics.accuracy_score(labels, decided, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, decided, **weighted),
        "sensitivity": metrics.recall_score(labels, decided, average=average, **weighted),
        "specificity": np.mean([metrics.recall_score(labels != k, decided != k, **weighted) for k in judged]),
        "f1": metrics.f1_score(labels, decided, average=average, **weighted),
        "auc": np.mean([metrics.roc_auc_score(labels == k, chances[:, k], **weighted) for k in judged]),
        "sensitivity_at_specificity": np.mean([true[false <= 0.1].max() for false, true, _ in curves]),
    }
    if classes == 2:
        del rates["ppv"], rates["npv"]
    assert {key: value[0] for key, value in rates.items()} == pytest.approx(expected)


def test_predictive_values_follow_the_prevalence():
    labels, decided = np.repeat([0, 1], 10), np.repeat([0, 1, 0, 1], [9, 1, 2, 8])
    given = table(labels, np.eye(2)[decided])
    own, rare = (summary(labels, np.arange(20), given, prevalence=p) for p in (None, 0.01))
    assert (own["ppv"], own["npv"], own["brier"]) == pytest.approx((8 / 9, 9 / 11, 3 / 20))
    assert (rare["ppv"], rare["npv"]) == pytest.approx((8 / 107, 891 / 893))
    assert own["confusion"] == [[9, 1], [2, 8]]


def test_copies_do_not_narrow_the_interval():
    labels, rows = np.arange(200) % 2, np.repeat(np.arange(200), 9)
    once = summary(labels, np.arange(200), answers(labels))
    copied = summary(labels[rows], rows, answers(labels).take(rows))
    low, high = once["intervals"]["accuracy"]
    assert high - low == pytest.approx(
        3.92 * np.sqrt(once["accuracy"] * (1 - once["accuracy"]) / 200), rel=0.15
    )
    assert copied["intervals"]["accuracy"] == pytest.approx([low, high])


def test_a_perfect_score_of_few_images_keeps_its_doubt():
    labels = np.arange(20) % 2
    perfect = summary(labels, np.arange(20), answers(labels, skill=20))
    assert perfect["intervals"]["sensitivity"] == pytest.approx(
        binomtest(10, 10).proportion_ci(method="wilson")
    )


def test_a_perfect_auc_gets_the_bound_of_hanley_and_mcneils_variance():
    labels = np.repeat([0, 1], [103, 15])
    low, high = summary(labels, np.arange(118), answers(labels, skill=20))["intervals"]["auc"]
    pairs = 1 + (118 / 2 - 1) * ((1 - low) / (2 - low) + low / (1 + low))  # as in Newcombe (2006)
    assert high == 1 and (1 - low) ** 2 == pytest.approx(
        1.96**2 * low * (1 - low) * pairs / 103 / 15, rel=0.15
    )


@pytest.mark.parametrize("groups", [np.zeros(40, int), np.arange(40) % 2])
def test_one_patient_in_each_class_leaves_every_rate_in_doubt(groups):
    labels = np.arange(40) % 2
    intervals = summary(labels, groups, answers(labels))["intervals"]
    assert all(high - low > 0.6 for low, high in intervals.values())


def test_differences_are_paired_and_the_spread_is_over_folds():
    labels, folds = np.arange(120) % 2, np.arange(120)[None] // 40
    given = {"auto": answers(labels), "same": answers(labels), "worse": answers(labels, skill=0.8)}
    found = diagnostic.summaries(given, folds)
    assert found["same"]["minus_auto"]["auc"] == {"difference": 0, "interval": [0, 0]}
    assert found["worse"]["minus_auto"]["auc"]["interval"][1] < 0
    each = (given["auto"].decided[0] == labels).reshape(3, 40).mean(axis=1)
    assert found["auto"]["fold_spread"]["accuracy"] == pytest.approx(each.std(ddof=1))


def test_a_set_without_positives_has_no_sensitivity():
    found = summary(np.zeros(10, int), np.arange(10), answers(np.arange(10) % 2))
    assert found["sensitivity"] is found["auc"] is found["intervals"]["auc"] is None
    assert 0 < found["specificity"] < 1
    assert found["f1"] is None


def test_a_set_without_negatives_has_no_point_on_the_roc_curve():
    found = summary(np.ones(10, int), np.arange(10), answers(np.arange(10) % 2))
    assert found["sensitivity_at_specificity"] is None


def test_bounds_count_the_class_that_the_rate_is_about():
    labels, decided = np.repeat([0, 1], [50, 2]), np.zeros(52, int)
    found = summary(labels, np.arange(52), table(labels, np.eye(2)[decided]))
    for key, hits, trials in [("sensitivity", 0, 2), ("specificity", 50, 50)]:
        assert found["intervals"][key] == pytest.approx(
            list(binomtest(hits, trials).proportion_ci(method="wilson"))
        )
