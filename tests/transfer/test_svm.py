import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from kerasrepr.errors import InputError
from kerasrepr.transfer import ClassifierFusion, TunedSVM
from kerasrepr.transfer.svm import COSTS, inner_folds, solve_path


def blobs(classes, size=90):
    rng = np.random.default_rng(0)
    y = np.minimum(np.arange(size) % 4, classes - 1)
    return rng.normal(size=(size, 6)) + 1.2 * np.eye(6)[y], y


@pytest.mark.parametrize("classes", [2, 3])
def test_the_path_equals_one_svc_per_cost(classes):
    X, y = blobs(classes)
    kernel = rbf_kernel(X, gamma=0.2)
    for cost, duals, biases in zip(COSTS, *solve_path(kernel, y, COSTS), strict=True):
        svc = SVC(C=cost, gamma=0.2, class_weight="balanced", decision_function_shape="ovo").fit(X, y)
        expected = svc.decision_function(X)[:, None] if classes == 2 else -svc.decision_function(X)
        np.testing.assert_allclose(kernel @ duals + biases, expected, atol=5e-3)


def test_the_search_equals_a_slow_one():
    X, y = blobs(2)
    svm = TunedSVM(costs=(0.25, 4, 64), gammas=(0.05, 2)).fit(X, y)
    scaled, folds = minmax_scale(X), PredefinedSplit(inner_folds(y, np.arange(len(y)), 5))
    unit = ((scaled[:, None] - scaled) ** 2).sum(axis=2).mean()
    slow = {}
    for cost in svm.costs:
        for gamma in svm.gammas:
            svc = SVC(C=cost, gamma=gamma / unit, class_weight="balanced")
            slow[svc] = roc_auc_score(
                y, cross_val_predict(svc, scaled, y, cv=folds, method="decision_function")
            )
    best = max(slow, key=slow.get)
    assert (svm.cost_, svm.gamma_, svm.score_) == pytest.approx((best.C, best.gamma, slow[best]), abs=1e-3)
    assert np.corrcoef(svm.decision_function(X), best.fit(scaled, y).decision_function(scaled))[0, 1] > 0.9999


@pytest.mark.parametrize("sizes", [(2, 2), (2, 3), (20, 2), (3, 8), (2, 9, 2)])
@pytest.mark.parametrize("classifier", [TunedSVM(), ClassifierFusion((4, 4))], ids=["svm", "fusion"])
def test_two_samples_of_a_class_are_enough_to_decide(sizes, classifier):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        y, truth = np.repeat(range(len(sizes)), sizes), np.arange(60) % len(sizes)
        X, unseen = (rng.normal(np.tile(6 * np.eye(4), 2)[labels]) for labels in (y, truth))
        assert classifier.fit(X, y).score(unseen, truth) > 0.85


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 15)), min_size=12, max_size=60), st.integers(2, 5)
)
def test_inner_folds_keep_groups_whole_and_every_class_in_training(samples, count):
    labels, groups = (np.unique(column, return_inverse=True)[1] for column in zip(*samples, strict=True))
    try:
        folds = inner_folds(labels, groups, count)
    except InputError:
        assert min(len(set(groups[labels == label])) for label in set(labels)) <= 3
    else:
        assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
        assert all(set(labels[folds != fold]) == set(labels) for fold in set(folds))


def test_fusion_trusts_the_feature_set_that_generalises():
    X, y = blobs(2, size=120)
    noise = np.random.default_rng(1).normal(size=(120, 200))  # an SVM fits this perfectly in training
    both, names = np.hstack([noise, X + 2 * np.eye(6)[y]]), np.array(["a", "b"])[y]
    fusion = ClassifierFusion(widths=(200, 6))
    assert cross_val_score(fusion, both, names, cv=3, scoring="balanced_accuracy").mean() > 0.9
    weights = np.abs(fusion.fit(both, names).second_.coef_[0])
    assert weights[:2].max() < weights[2:].min() / 3


def test_the_second_layer_minimises_the_balanced_loss_with_a_cost_of_a_tenth():
    X, y = blobs(2, size=40)
    fusion = ClassifierFusion(widths=(3, 3)).fit(X, y)
    scores, (slopes,) = np.hstack([svm.held_out_ for svm in fusion.first_]), fusion.second_.coef_
    errors = (y - expit(scores @ slopes + fusion.second_.intercept_)) * len(y) / 2 / np.bincount(y)[y]
    np.testing.assert_allclose(slopes, 0.1 * errors @ scores, atol=2e-3)
