import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import check_estimator

from kerasrepr.errors import InputError
from kerasrepr.probing.calibration import calibrate
from kerasrepr.probing.ridge import class_targets, fit_ridge
from kerasrepr.scoring.predictions import balancing
from kerasrepr.transfer import LayerBlend


@given(
    columns=st.sampled_from([3, 60]),
    classes=st.integers(2, 3),
    count=st.integers(3, 12),
    seed=st.integers(0, 99),
)
def test_closed_form_equals_refitting_without_each_group(columns, classes, count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.r_[np.arange(classes), rng.integers(classes, size=27)])
    groups = rng.integers(count, size=len(labels))
    X = rng.normal(size=(len(labels), columns)) + labels[:, None] + 5
    ridge, weights, targets = fit_ridge(X, labels, groups), balancing(labels), class_targets(labels)

    whole = Ridge(ridge.penalty).fit(X, targets, weights)
    np.testing.assert_allclose(X @ ridge.coef + ridge.intercept, whole.predict(X), atol=1e-7)
    for group in np.unique(groups)[:3]:
        out = groups == group
        without = Ridge(ridge.penalty).fit(X[~out], targets[~out], weights[~out])
        np.testing.assert_allclose(ridge.held_out[out], without.predict(X[out]), atol=1e-7)


def test_calibration_recovers_the_true_logits():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = logits / 7 + [1, 0, -2]
    slope, offsets = calibrate(scores, labels)
    assert np.abs(softmax(slope * scores + offsets, axis=1) - softmax(logits, axis=1)).max() < 0.03


def test_a_rare_class_gets_true_probabilities_and_a_balanced_decision():
    rng = np.random.default_rng(0)
    y = rng.random(8000) < 0.1
    X = rng.normal(size=(8000, 2)) + 2 * np.outer(y, [1, 0])
    blend = LayerBlend().fit(X[:4000], y[:4000])
    chances, decided = blend.predict_proba(X[4000:])[:, 1], blend.predict(X[4000:])
    assert np.abs(chances - 1 / (1 + 9 * np.exp(2 - 2 * X[4000:, 0]))).mean() < 0.01
    assert balanced_accuracy_score(y[4000:], decided) == pytest.approx(0.841, abs=0.02)  # the best possible
    assert (decided == (chances > blend.priors_[1])).all()


def test_it_finds_the_pooling_and_the_layer_that_hold_the_signal():
    rng = np.random.default_rng(0)
    y, X = np.arange(120) % 3, rng.normal(size=(120, 60))
    X[:, 40:45] += 2 * np.eye(5)[y]
    X[:, 50] = 7  # a dead channel
    blend = LayerBlend(widths=(10, 5, 15), poolings=2).fit(X, y)
    assert (blend.pooling_, blend.shares_.argmax()) == (1, 1)
    assert not blend.coef_[:, :30].any()
    assert np.abs(blend.coef_[:, 50]).max() < 1e-6


def test_copies_fool_it_only_without_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 3)
    X, y, new = rng.normal(size=(60, 100))[groups], groups % 2, rng.normal(size=(200, 100))
    assert LayerBlend().fit(X, y).predict_proba(new).std() > 0.25
    assert LayerBlend().fit(X, y, groups).predict_proba(new).std() < 0.1


def test_wrong_widths_are_named():
    with pytest.raises(InputError, match="add up to 3, but X has 4"):
        LayerBlend(widths=(1, 2)).fit(np.eye(4), [0, 1, 0, 1])


def test_it_is_a_scikit_learn_classifier():
    check_estimator(LayerBlend(), on_skip=None)


def test_a_backbone_of_noise_gets_little_say():
    rng = np.random.default_rng(0)
    y, X = np.arange(240) % 2, rng.normal(size=(240, 40))
    X[:, 30:] += y[:, None]
    blend = LayerBlend((10, 20, 5, 5), backbones=(2, 2)).fit(X[:120], y[:120])
    alone = LayerBlend((5, 5)).fit(X[:120, 30:], y[:120])
    assert blend.backbone_shares_[1] > 0.8
    assert np.abs(blend.predict_proba(X[120:]) - alone.predict_proba(X[120:, 30:])).mean() < 0.02
    with pytest.raises(InputError, match="have 3 layers"):
        LayerBlend((20, 20), backbones=(1, 2)).fit(X, y)


def test_many_wide_samples_are_fitted_in_the_span_of_some(monkeypatch):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(90, 12)) @ rng.normal(size=(12, 50)) + 3, np.arange(90) // 2
    labels = (X[:, 0] > 3) * 1
    exact = fit_ridge(X, labels, groups)
    monkeypatch.setattr("kerasrepr.probing.ridge.MOST_AXES", 20)  # still above the rank, so nothing is lost
    reduced = fit_ridge(X, labels, groups)
    for name in ("coef", "intercept", "held_out"):
        np.testing.assert_allclose(getattr(reduced, name), getattr(exact, name), atol=1e-7)
