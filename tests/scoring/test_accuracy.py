import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from kerasrepr import scoring
from kerasrepr.scoring import Predictions, rank
from kerasrepr.scoring.intervals import wilson


def score(labels, probabilities, names, threshold=None, groups=None):
    return scoring.score(Predictions.of_ranked(labels, rank(probabilities, threshold), groups), names)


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
    assert found.missing_classes == ("b",) and "2 of 3 classes" in found.remark() and "b" in found.remark()


def test_images_without_a_group_stand_alone_and_get_wilsons_own_interval():
    labels, probabilities = np.zeros(10, int), np.eye(2)[[0] * 7 + [1] * 3]
    for groups in (None, np.array([""] * 10, object), np.array(list("abcdefghij"), object)):
        found = score(labels, probabilities, "ab", groups=groups)
        assert found.groups == 10 and found.top1_interval == pytest.approx(wilson(0.7, 10))


def test_copies_count_once():
    labels, probabilities = np.arange(12) % 2, np.eye(2)[[0, 1] * 4 + [1, 0] * 2]
    rows = np.repeat(np.arange(12), 9)
    once, copied = (
        score(labels, probabilities, "ab"),
        score(labels[rows], probabilities[rows], "ab", groups=rows),
    )
    assert copied.top1_interval == pytest.approx(once.top1_interval)
    assert copied.balanced_accuracy_interval == pytest.approx(once.balanced_accuracy_interval)


def test_a_threshold_makes_the_decision():
    probabilities = np.array([[0.9, 0.1], [0.75, 0.25], [0.4, 0.6]])
    assert rank(probabilities, 0.25).tolist() == [[0, 1], [1, 0], [1, 0]]
    assert score([0, 1, 1], probabilities, "ab", threshold=0.25).top1 == 1


@pytest.mark.parametrize(("successes", "trials"), [(0, 7), (3, 10), (1044, 1300), (5, 5)])
def test_wilson_matches_scipy(successes, trials):
    assert wilson(successes / trials, trials) == pytest.approx(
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
