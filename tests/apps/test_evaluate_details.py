"""What `evaluate` reports beyond its headline."""

import csv
import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from sklearn import metrics

from kerasrepr import evaluate, load_images
from kerasrepr.evaluation import probabilities
from kerasrepr.models import as_classifier


def by_mean_colour(names, kernel):
    dense = keras.layers.Dense(len(names), "softmax")
    inner = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.GlobalAveragePooling2D(), dense])
    dense.set_weights([np.array(kernel, float), np.zeros(len(names))])
    return as_classifier(inner, names, std=(64,))


def test_grades_and_patients_are_scored_printed_and_written(cli, colours, tmp_path):
    images, model = load_images(colours), by_mean_colour(["red", "green", "blue"], np.eye(3))
    model.save(tmp_path / "model.keras")
    labels = [images.class_names[label] for label in np.roll(images.labels, 6)]  # a quarter are wrong
    rows = [
        f"{path},{label},p{row // 3}"
        for row, (path, label) in enumerate(zip(images.paths, labels, strict=True))
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,group", *rows]))
    order = ["green", "blue", "red"]
    data = "--data", tmp_path / "labels.csv", "--grades", ",".join(order)

    printed = cli("evaluate", tmp_path / "model.keras", *data, "--out", tmp_path / "out").stdout

    found = json.loads((tmp_path / "out/evaluation.json").read_text())
    said = [images.class_names[label] for label in images.labels]
    kappa = metrics.cohen_kappa_score(labels, said, labels=order, weights="quadratic")
    assert [found["grades"]["kappa"], found["patients"]["grades"]["kappa"]] == pytest.approx([kappa] * 2)
    assert (found["patients"]["patients"], found["patients"]["accuracy"]) == (24, 0.75)
    for words in (f"{kappa:.3f}", "green < blue < red", "the mean over their images", "Specificity"):
        assert words in printed
    classes = list(csv.DictReader((tmp_path / "out/classes.csv").read_text().splitlines()))
    assert classes[0]["specificity"] == "0.8750" and (tmp_path / "out/roc.png").exists()


def test_the_diseased_class_is_the_positive_one_wherever_it_stands(colours):
    images = load_images(colours)
    images = replace(
        images, labels=(np.roll(images.labels, 6) < 2).astype(int), class_names=("ill", "normal")
    )
    model = by_mean_colour(["ill", "normal"], [[1, 0], [0, 1], [0, 1]])

    result = evaluate(model, images)

    ill, chances = images.labels == 0, probabilities(model, images)[:, 0]
    assert result.details["positive"] == "ill" and result.details["patients"] is None
    assert result.details["auc"] == pytest.approx(metrics.roc_auc_score(ill, chances))
    assert result.details["decision_curve"]["everyone"][49] == pytest.approx(1 / 3 - 2 / 3, abs=1e-4)
    pytest.importorskip("pandas")
    assert result.to_frame()["label_probability"][ill].tolist() == pytest.approx(chances[ill], abs=1e-6)
    assert "AUC" in (page := result._repr_html_()) and page.count("<img") == 2
