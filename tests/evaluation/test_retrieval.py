import tracemalloc

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.neighbors import NearestNeighbors

from kerasrepr.evaluation import retrieval, score_embeddings


def clouds(classes, size, spread, dimensions=8):
    rng, labels = np.random.default_rng(0), np.arange(classes * size) % classes
    centres = rng.normal(size=(classes, dimensions))
    return centres[labels] + spread * rng.normal(size=(len(labels), dimensions)), labels


def test_recall_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(retrieval, "_BLOCK", 1000)
    vectors, labels = clouds(10, 15, 1)
    labels[0] = 10  # alone in its class, so it is a neighbour and no query
    neighbours = NearestNeighbors(n_neighbors=8, metric="cosine").fit(vectors).kneighbors()[1]
    hits = (labels[neighbours] == labels[:, None])[1:]
    found = score_embeddings(vectors, labels).recall_at
    assert [(one.k, one.recall, one.queries) for one in found] == [
        (k, pytest.approx(hits[:, :k].any(axis=1).mean()), 149) for k in (1, 2, 4, 8)
    ]


def test_few_shot_accuracy_matches_theory():
    """Two Gaussians on a line, two deviations apart. Given the prototypes, the accuracy has a closed form."""
    rng, labels = np.random.default_rng(0), np.arange(20_000) % 2
    vectors = (2 * labels - 1 + rng.normal(size=len(labels)))[:, None]
    for shots in (1, 5):
        low, high = rng.normal([[-1], [1]], shots**-0.5, (2, 100_000))
        right = (norm.cdf((low + high) / 2 + 1) + norm.sf((low + high) / 2 - 1)) / 2
        found = retrieval.few_shot(vectors, labels, 5, shots)
        assert (
            found.ways == 2
            and found.interval[0] < np.where(low < high, right, 1 - right).mean() < found.interval[1]
        )
        assert np.ptp(found.interval) < 0.04


def test_a_collapsed_embedding_scores_no_better_than_chance():
    scores = score_embeddings(np.ones((60, 4)), np.arange(60) % 6, shots=[1])
    assert scores.recall_at[0].recall == 0 and scores.few_shot[0].accuracy == pytest.approx(0.2)


def test_copies_do_not_find_each_other():
    vectors, labels = clouds(4, 10, 50)
    twice = np.tile(np.arange(40), 2)
    assert score_embeddings(vectors[twice], labels[twice], twice, shots=[1]) == score_embeddings(
        vectors, labels, shots=[1]
    )


def test_few_images_give_a_wide_interval_or_no_score():
    (only,) = score_embeddings(*clouds(3, 2, 0.01)).few_shot
    assert (only.shots, only.accuracy) == (1, 1) and only.interval[0] < 0.7
    for vectors, labels in (clouds(3, 1, 1), clouds(1, 9, 1)):
        scores = score_embeddings(vectors, labels)
        assert scores.recall_at == scores.few_shot == ()


def test_memory_does_not_grow_with_the_square(monkeypatch):
    monkeypatch.setattr(retrieval, "MOST_QUERIES", 2000)
    vectors, labels = clouds(20, 2000, 1)
    tracemalloc.start()
    scores = score_embeddings(vectors, labels, shots=[])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.recall_at[0].queries == 2000 and peak < 80e6  # their similarities alone are 320 MB
