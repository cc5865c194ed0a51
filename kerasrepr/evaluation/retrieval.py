"""Scoring an embedding: Recall@K, and accuracy on few-shot episodes. Both are the same at every call."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerasrepr.scoring.intervals import Interval, wilson

RANKS = (1, 2, 4, 8)
WAYS, SHOTS = 5, (1, 5)
EPISODES, EPISODE_QUERIES = 1000, 15

MOST_QUERIES = 10_000
"""Recall@K searches all the images for at most this many, so its time does not grow with the square."""

_BLOCK = 2**22
"""The similarities held at once."""


@dataclass(frozen=True)
class Recall:
    """The share of `queries` images that have one of their own class among their `k` nearest."""

    k: int
    recall: float
    interval: Interval
    queries: int


@dataclass(frozen=True)
class FewShot:
    """The accuracy of the nearest class mean, among `ways` random classes with `shots` examples each."""

    ways: int
    shots: int
    accuracy: float
    interval: Interval
    episodes: int


@dataclass(frozen=True)
class EmbeddingScores:
    """How well distances tell classes apart. A score is absent if the images are too few for it.

    Attributes:
        images: The number used. Copies, and the images of one group, count once in each class.
    """

    images: int
    recall_at: tuple[Recall, ...]
    few_shot: tuple[FewShot, ...]


def score_embeddings(
    embeddings: np.ndarray,
    labels: np.ndarray,
    clusters: np.ndarray | None = None,
    ways: int = WAYS,
    shots: Sequence[int] = SHOTS,
) -> EmbeddingScores:
    """Score (images, dimensions) vectors by their directions. Related images share one of `clusters`."""
    rows = np.arange(len(labels))
    if clusters is not None:  # an image would otherwise find its own copy
        rows = np.sort(np.unique(np.stack([clusters, labels]), axis=1, return_index=True)[1])
    vectors, labels = np.asarray(embeddings[rows], np.float32), labels[rows]
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)[:, None]
    episodes = (few_shot(vectors, labels, ways, count) for count in shots)
    return EmbeddingScores(len(rows), recall_at(vectors, labels), tuple(filter(None, episodes)))


def recall_at(vectors: np.ndarray, labels: np.ndarray, ranks: Sequence[int] = RANKS) -> tuple[Recall, ...]:
    """Search the other unit vectors for each one whose class has another. A tie counts against it."""
    eligible = np.flatnonzero(np.bincount(labels)[labels] > 1)
    if not len(eligible) or (labels == labels[0]).all():
        return ()
    queries, size = np.random.default_rng(0).permutation(eligible)[:MOST_QUERIES], _BLOCK // len(labels) + 1
    ahead = []
    for block in np.split(queries, range(size, len(queries), size)):
        similar, same = vectors[block] @ vectors.T, labels[block, None] == labels
        similar[np.arange(len(block)), block] = -np.inf
        best = similar.max(axis=1, where=same, initial=-np.inf, keepdims=True)
        ahead.append(((similar >= best) & ~same).sum(axis=1))
    hits = {k: int((np.concatenate(ahead) < k).sum()) for k in ranks}
    return tuple(
        Recall(k, n / len(queries), wilson(n / len(queries), len(queries)), len(queries))
        for k, n in hits.items()
    )


def few_shot(vectors: np.ndarray, labels: np.ndarray, ways: int, shots: int) -> FewShot | None:
    """Run episodes on the classes that have more than `shots` images, with fewer ways if those are few."""
    order = np.argsort(labels, kind="stable")
    classes = [
        rows for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(rows) > shots
    ]
    if (ways := min(ways, len(classes))) < 2:
        return None
    rng, asked, rates = np.random.default_rng(0), np.zeros(len(labels), bool), np.zeros(EPISODES)
    for episode in range(EPISODES):
        chosen = (classes[at] for at in rng.choice(len(classes), ways, replace=False))
        drawn = [rng.choice(rows, min(len(rows), shots + EPISODE_QUERIES), replace=False) for rows in chosen]
        prototypes = vectors[np.stack([rows[:shots] for rows in drawn])].mean(axis=1)
        queries, sizes = (
            np.concatenate([rows[shots:] for rows in drawn]),
            [len(rows) - shots for rows in drawn],
        )
        truth = np.repeat(np.arange(ways), sizes)
        nearest = (2 * vectors[queries] @ prototypes.T - np.square(prototypes).sum(axis=1)).argmax(axis=1)
        rates[episode], asked[queries] = (np.bincount(truth, nearest == truth) / sizes).mean(), True
    # More episodes cannot make up for few images, so the error of drawing each is counted.
    rate = float(rates.mean())
    worth = 1 / (1 / asked.sum() + rates.var() / EPISODES / max(rate * (1 - rate), 1e-12))
    return FewShot(ways, shots, rate, wilson(rate, worth), EPISODES)
