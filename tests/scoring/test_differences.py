import numpy as np
import pytest
from scipy import stats

from kerasrepr.scoring import Predictions, paired_difference, seed_interval


def compared(right, baseline, groups=None):
    tables = (Predictions.of_ranked(np.ones(len(x), int), x[:, None] * 1, groups) for x in (right, baseline))
    return paired_difference(*tables)


def test_the_interval_of_a_paired_difference_covers_the_truth_95_times_in_100():
    outcomes = np.random.default_rng(0).choice(3, (300, 200), p=[0.85, 0.1, 0.05])
    low, high = np.transpose([compared(row != 2, row != 1).interval for row in outcomes])
    assert np.mean((low < 0.05) & (high > 0.05)) == pytest.approx(0.95, abs=0.03)


def test_mcnemar_counts_only_disagreements():
    found = compared(np.arange(20) < 16, np.arange(20) < 10)
    assert (found.difference, found.p_value) == pytest.approx((0.3, 2 / 2**6))


def test_whole_groups_are_exchanged():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(9), rng.integers(1, 9, 9))
    right, baseline = rng.random(len(groups)) < 0.8, rng.random(len(groups)) < 0.5
    sums = np.bincount(groups, right), np.bincount(groups, baseline)
    expected = stats.permutation_test(sums, lambda a, b: (a - b).sum(), permutation_type="samples")
    assert compared(right, baseline, groups).p_value == pytest.approx(expected.pvalue)


def test_one_patient_proves_nothing():
    found = compared(np.ones(60, bool), np.arange(60) >= 20, np.arange(60) // 20)
    assert found.p_value == 1 and found.interval[0] < 0


def test_the_interval_is_the_paired_t_tests():
    ours, baseline = np.array([0.58, 0.597, 0.547, 0.6]), np.array([0.575, 0.58, 0.53, 0.57])
    expected = stats.ttest_rel(ours, baseline).confidence_interval()
    assert seed_interval(ours - baseline, np.full(10, 1000)) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("counts", [(10, 10), (198, 2), (198, 0, 2)])
def test_seeds_that_agree_by_one_image_prove_nothing(counts):
    low, high = seed_interval(np.full(3, 1 / counts[-1] / 2), np.array(counts))
    assert low < 0 < high
