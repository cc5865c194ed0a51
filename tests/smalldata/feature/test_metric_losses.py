"""Each loss against loops over its formula."""

from itertools import permutations, product

import keras
import numpy as np
import pytest
from keras import ops
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances
from sklearn.neighbors import NearestCentroid

from kerasrepr.smalldata.feature import (
    CenterLoss,
    ContrastiveLoss,
    DensityLoss,
    MatchingLoss,
    NPairLoss,
    PrototypicalLoss,
    QuadrupletLoss,
    TripletLoss,
)
from kerasrepr.smalldata.feature.loss import positives
from kerasrepr.smalldata.feature.mining import MININGS, masked, violations

X = np.random.default_rng(0).normal(size=(12, 5))
X /= np.linalg.norm(X, axis=1, keepdims=True)
D = euclidean_distances(X, squared=True)
ROWS = range(len(X))
BALANCED, UNEVEN = np.arange(12) // 3, np.array([2, 0, 2, 1, 0, 2, 7, 2, 1, 0, 2, 1])
LOSSES = [
    ContrastiveLoss(1.5),
    NPairLoss(3),
    MatchingLoss(2, 3),
    PrototypicalLoss(2, 3),
    *(kind(0.4, mining=mining) for kind in (TripletLoss, QuadrupletLoss, DensityLoss) for mining in MININGS),
]
any_labels = pytest.mark.parametrize("y", [BALANCED, UNEVEN], ids=["balanced", "uneven"])
any_mining = pytest.mark.parametrize("mining", MININGS)


def near(value):
    return pytest.approx(value, rel=1e-5)


def hinge(anchors, margin, mining):
    """`anchors` has the distances to the positives and to the negatives of each."""
    if mining == "hard":
        return np.mean([max(max(ps) - min(ns) + margin, 0) for ps, ns in anchors if ps and ns])
    pairs = [(p, n) for ps, ns in anchors for p, n in product(ps, ns) if mining == "all" or n > p]
    return np.mean([p - n + margin for p, n in pairs if p - n + margin > 0])


def own(a, y):
    return [D[a, p] for p in ROWS if y[p] == y[a] and p != a]


@any_labels
def test_contrastive(y):
    pairs = [(np.sqrt(D[i, j]), y[i] == y[j]) for i, j in permutations(ROWS, 2)]
    total = sum((d if same else max(1.3 - d, 0)) ** 2 / 2 for d, same in pairs)
    assert float(ContrastiveLoss(1.3)(y, X)) == near(total / sum(same for _, same in pairs))


@any_labels
@any_mining
def test_triplet_and_quadruplet(y, mining):
    triplet = hinge([(own(a, y), [D[a, n] for n in ROWS if y[n] != y[a]]) for a in ROWS], 0.5, mining)
    assert float(TripletLoss(0.5, mining)(y, X)) == near(triplet)

    def between(a):
        return [min(D[n, m] for m in ROWS if y[m] not in (y[a], y[n])) for n in ROWS if y[n] != y[a]]

    second = hinge([(own(a, y), between(a)) for a in ROWS], 0.3, mining)
    assert float(QuadrupletLoss(0.5, 0.3, mining)(y, X)) == near(triplet + second)


@any_labels
@any_mining
def test_density(y, mining):
    anchors = []
    for label in set(y):
        members, centre = X[y == label], X[y == label].mean(axis=0)
        for _ in range(3):
            order = np.linalg.norm(members - centre, axis=1).argsort()
            centre = members[order[: int(np.ceil(0.75 * len(members)))]].mean(axis=0)
        away = np.square(X - centre).sum(axis=1)
        anchors.append((list(away[y == label]), list(away[y != label])))
    assert float(DensityLoss(0.5, 0.75, mining)(y, X)) == near(hinge(anchors, 0.5, mining))


def test_the_dense_centre_ignores_an_outlier():
    points = ops.array([[0.0, 1], [0, -1], [0, 0], [40, 0]])
    np.testing.assert_allclose(DensityLoss().centres(points, ops.ones((4, 4), "bool")), 0, atol=1e-6)


def test_n_pair_is_the_papers_loss_both_ways_round():
    def paper(f, g):
        others = [[f[i] @ g[j] - f[i] @ g[i] for j in range(6) if j != i] for i in range(6)]
        return np.log(1 + np.exp(3 * np.array(others)).sum(axis=1)).mean()

    expected = (paper(X[::2], X[1::2]) + paper(X[1::2], X[::2])) / 2
    assert float(NPairLoss(3)(np.arange(12) // 2, X)) == near(expected)


@any_labels
def test_episodes_against_scikit_learn(y):
    support = np.array([(y[:row] == y[row]).sum() < 2 for row in ROWS])
    classes, queries, truth = np.unique(y), X[~support], y[~support]
    centroids = NearestCentroid().fit(X[support], y[support]).centroids_
    nearest = softmax(-3 * euclidean_distances(queries, centroids, squared=True), axis=1)
    assert float(PrototypicalLoss(2, 3)(y, X)) == near(log_loss(truth, nearest, labels=classes))
    votes = softmax(3 * cosine_similarity(queries, X[support]), axis=1) @ (y[support, None] == classes)
    assert float(MatchingLoss(2, 3)(y, X)) == near(log_loss(truth, votes, labels=classes))


@pytest.mark.parametrize(
    ("loss", "size", "expected"),
    [
        (TripletLoss(0.5), 3, 1.0557096),
        (TripletLoss(0.5, "semi-hard"), 3, 0.2711315),
        (TripletLoss(0.5, "hard"), 3, 2.2064079),
        (ContrastiveLoss(1.0), 3, (46.649934 + 1.1199472) / 2 / 24),
        (ContrastiveLoss(1.5), 3, (46.649934 + 10.242793) / 2 / 24),
        (NPairLoss(1), 2, 1.6087328),
    ],
)
def test_against_pytorch_metric_learning(loss, size, expected):
    """Its version 2.9.0 gave these, with its own miners and `LpDistance(power=2)`; N-pair both ways.

    The contrastive terms are the sums of its squared, unreduced losses for the 24 like pairs and the others.
    """
    assert float(loss(np.arange(12) // size, X)) == near(expected)


@pytest.mark.parametrize(("n", "k"), [(2, 2), (3, 4), (5, 3), (4, 1)])
def test_the_number_of_valid_triplets(n, k):
    y = np.random.default_rng(0).permutation(np.arange(n * k) // k)
    same = ops.array(y[:, None] == y)
    valid = violations(*masked(ops.zeros(same.shape), positives(same), ~same), margin=1)
    assert np.sum(valid) == n * (n - 1) * k**2 * (k - 1)


def gradient(loss, y, x):
    return np.asarray(ops.grad(lambda x: loss(y, x))(ops.array(x, "float32")))


def test_the_gradient_by_counts_is_that_of_every_triplet():
    y, expected, active = BALANCED, np.zeros_like(X), 0
    for a, p, n in permutations(ROWS, 3):
        if y[a] == y[p] != y[n] and D[a, p] - D[a, n] + 0.5 > 0:
            expected[[a, p, n]] += 2 * np.array([X[n] - X[p], X[p] - X[a], X[a] - X[n]])
            active += 1
    np.testing.assert_allclose(gradient(TripletLoss(0.5), y, X), expected / active, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: f"{loss.name}-{getattr(loss, 'mining', '')}")
def test_a_batch_without_valid_tuples_is_finite(loss):
    for y, x in ((np.zeros(12), X), (np.arange(12), X), (BALANCED, 0 * X), (np.zeros(1), X[:1])):
        assert 0 <= float(loss(y, x)) < 10 and np.isfinite(gradient(loss, y, x)).all()


def test_labels_may_be_one_hot_and_a_loss_can_be_saved():
    for loss in LOSSES:
        again = keras.losses.deserialize(keras.losses.serialize(loss))
        assert float(again(np.eye(8)[UNEVEN], X)) == float(loss(UNEVEN[:, None], X)) > 0


def test_a_loss_trains_under_plain_fit():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(16, "tanh"), keras.layers.Dense(4)])
    model.compile(keras.optimizers.Adam(0.05), PrototypicalLoss())
    history = model.fit(
        np.tile(X, (20, 1)), np.tile(BALANCED, 20), 12, epochs=2, shuffle=False, verbose=0
    ).history["loss"]
    assert history[1] < history[0] / 2


def test_centres_follow_the_papers_rule():
    layer, centres = CenterLoss(pull=0.3, center_rate=0.5), np.zeros((8, 5))
    inputs = [ops.array(X, "float32"), ops.one_hot(UNEVEN, 8)]
    for _ in range(2):
        layer(inputs, training=True)
        assert float(layer.losses[0]) == near(0.3 / 2 * np.square(X - centres[UNEVEN]).sum(axis=1).mean())
        for label in range(8):
            members = X[label == UNEVEN]
            centres[label] -= 0.5 * (centres[label] - members).sum(axis=0) / (1 + len(members))
    layer(inputs)
    np.testing.assert_allclose(layer.centers.numpy(), centres, atol=1e-6)
