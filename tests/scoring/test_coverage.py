"""On simulated patients whose images are correlated, the 95% intervals hold the truth 92-98% of the time."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, norm

from kerasrepr import load_images, train
from kerasrepr.scoring import Predictions, diagnostic, paired_difference, resampling, score

SETTINGS = list(product((15, 50), (0.7, 0.9), (0.2, 0.7)))
"""Patients, accuracy, and the correlation of the margins of one patient's images."""


def patients(rng, count, accuracies, correlation):
    """Return each model's answers for patients with 5 images on average, of whom about a third are ill."""
    groups = np.repeat(np.arange(count), rng.geometric(1 / 5, count))
    labels = (groups < round(0.35 * count)).astype(int)

    def noise():
        shared, own = rng.normal(size=count)[groups], rng.normal(size=len(groups))
        return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own

    difficulty, tables = noise(), []
    for accuracy in accuracies:
        logits = (2 * labels - 1) * (norm.ppf(accuracy) + np.sqrt(0.7) * difficulty + np.sqrt(0.3) * noise())
        chances = np.stack([expit(-logits), expit(logits)], axis=1)[None]
        tables.append(Predictions(labels, groups, chances.argmax(axis=-1, keepdims=True), chances))
    return tables


def coverage(intervals_and_truths):
    return np.mean([low <= truth <= high for (low, high), truth in intervals_and_truths])


@pytest.mark.parametrize("count", [15, 50])
def test_the_scores_of_evaluate_and_train(count):
    rng, top1, balanced, differences = np.random.default_rng(0), [], [], []
    for accuracy, correlation in list(product((0.7, 0.9), (0.2, 0.7))) * 150:
        ours, theirs = patients(rng, count, (accuracy, accuracy - 0.05), correlation)
        scores = score(ours, "ab")
        top1.append((scores.top1_interval, accuracy))
        balanced.append((scores.balanced_accuracy_interval, accuracy))
        differences.append((paired_difference(ours, theirs).interval, 0.05))
    assert list(map(coverage, (top1, balanced, differences))) == pytest.approx([0.95] * 3, abs=0.03)


def test_the_scores_of_a_study(monkeypatch):
    monkeypatch.setattr(resampling, "RESAMPLES", 100)
    rng, found = np.random.default_rng(0), {"balanced_accuracy": [], "specificity": [], "auc": []}
    for count, accuracy, correlation in SETTINGS * 50:
        (answers,) = patients(rng, count, [accuracy], correlation)
        intervals = diagnostic.summaries({"auto": answers})["auto"]["intervals"]
        for key, own in found.items():
            own.append(
                (intervals[key], norm.cdf(np.sqrt(2) * norm.ppf(accuracy)) if key == "auc" else accuracy)
            )
    assert list(map(coverage, found.values())) == pytest.approx([0.95] * 3, abs=0.03)


def test_a_run_is_scored_by_patient_and_names_the_class_that_its_split_lacks(colours, tmp_path, caplog):
    images, rows = load_images(colours), np.arange(72)
    splits = np.where((rows % 24 < 8) & (images.labels < 2), "test", "train").astype(object)
    images = replace(images, splits=splits, groups=np.array([f"p{row // 4}" for row in rows], object))
    scores = train("lenet5", images, tmp_path, epochs=4, batch_size=16).results["test"]
    assert (scores["images"], scores["groups"], scores["top1"]) == (16, 4, 1)
    assert scores["top1_interval"] == pytest.approx(binomtest(4, 4).proportion_ci(method="wilson"))
    assert scores["missing_classes"] == ["red"] and "2 of 3 classes" in caplog.text
