import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from kerasrepr.evaluation.metrics import paired_difference, rank, score, wilson


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    labels, probabilities = rng.integers(0, 8, 300), rng.dirichlet(np.ones(8), 300)
    found, decisions = score(labels, probabilities, "abcdefgh"), probabilities.argmax(axis=1)
    assert found.top1 == pytest.approx(metrics.accuracy_score(labels, decisions))
    assert found.top5 == pytest.approx(metrics.top_k_accuracy_score(labels, probabilities, k=5))
    assert found.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(labels, decisions))
    assert list(found.recall.values()) == pytest.approx(metrics.recall_score(labels, decisions, average=None))


def test_a_class_without_images_has_no_recall():
    found = score([0, 2], np.eye(3)[[0, 1]], "abc")
    assert (found.recall, found.balanced_accuracy) == ({"a": 1, "c": 0}, 0.5)


def test_a_threshold_makes_the_decision():
    probabilities = np.array([[0.9, 0.1], [0.75, 0.25], [0.4, 0.6]])
    assert rank(probabilities, 0.25).tolist() == [[0, 1], [1, 0], [1, 0]]
    assert score([0, 1, 1], probabilities, "ab", threshold=0.25).top1 == 1


@pytest.mark.parametrize(("successes", "trials"), [(0, 7), (3, 10), (1044, 1300), (5, 5)])
def test_wilson_matches_scipy(successes, trials):
    assert wilson(successes, trials) == pytest.approx(
        stats.binomtest(successes, trials).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize(
    ("sizes", "recall"), [([160, 40], [0.9, 0.7]), ([500, 20], [0.99, 0.5]), ([1, 2] * 20, [0.8] * 40)]
)
def test_the_interval_of_balanced_accuracy_covers_the_truth_95_times_in_100(sizes, recall):
    rng, classes = np.random.default_rng(0), len(sizes)
    labels, covered = np.repeat(np.arange(classes), sizes), []
    for _ in range(500):
        decisions = (labels + (rng.random(len(labels)) > np.take(recall, labels))) % classes
        low, high = score(labels, np.eye(classes)[decisions], range(classes)).balanced_accuracy_interval
        covered.append(low < np.mean(recall) < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_the_interval_of_a_paired_difference_covers_the_truth_95_times_in_100():
    outcomes = np.random.default_rng(0).choice(3, (300, 200), p=[0.85, 0.1, 0.05])
    low, high = np.transpose([paired_difference(row != 2, row != 1).interval for row in outcomes])
    assert np.mean((low < 0.05) & (high > 0.05)) == pytest.approx(0.95, abs=0.03)


def test_mcnemar_counts_only_disagreements():
    found = paired_difference(np.arange(20) < 16, np.arange(20) < 10)
    assert (found.difference, found.p_value) == pytest.approx((0.3, 2 / 2**6))
