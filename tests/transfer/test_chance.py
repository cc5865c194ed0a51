"""Labels that mean nothing must score as chance, or something leaks from the test folds."""

from dataclasses import replace

import cv2
import keras
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from kerasrepr.data import ImageSet, splits
from kerasrepr.models import ResNet20
from kerasrepr.probing.backbones import Backbones
from kerasrepr.probing.store import Store
from kerasrepr.transfer import StudySettings
from kerasrepr.transfer.cohort import admit
from kerasrepr.transfer.methods import gather_features
from kerasrepr.transfer.settings import choose_methods
from kerasrepr.transfer.validation import CrossValidation


@pytest.fixture(scope="module")
def backbones():
    keras.utils.set_random_seed(0)
    return Backbones(ResNet20(input_shape=(32, 32, 3), classes=2), turns=False)


def pictures(originals, copies):
    """Smooth random scenes. Each further copy is shifted by a pixel or two, and recompressed."""
    rng, files = np.random.default_rng(0), {}
    for original in range(originals):
        scene = cv2.resize(
            rng.integers(256, size=(6, 6, 3), dtype="uint8"), (98, 98), interpolation=cv2.INTER_CUBIC
        )
        for copy in range(copies):
            view = scene[copy : copy + 96, :96]
            files[f"{original}-{copy}"] = cv2.imencode(
                ".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, 95 - 15 * copy]
            )[1]
    names = ["ab"[row // copies % 2] for row in range(len(files))]
    return ImageSet.from_names("scenes", files, names, read=lambda key: files[key].tobytes())


def mean_aucs(images, copies, backbones, folder, shuffles=10, grouping=True):
    """Return each quick method's AUC, averaged over random labellings that copies share."""
    cohort = admit(images, {"a": "a", "b": "b"}, StudySettings(grouping=grouping))
    methods = choose_methods(["quick"], backbones.main.layers, images, 2)
    features, aucs = gather_features(cohort, backbones, methods, "general"), []
    for seed in range(shuffles):
        labels = np.repeat(np.random.default_rng(seed).permutation(images.labels[::copies]), copies)
        folds = splits.folds(labels, cohort.clusters, 3, 1, seed)
        validation = CrossValidation(
            replace(images, labels=labels), cohort.clusters, folds, Store(folder / str(seed))
        )
        validation.run_classifiers(methods, features, backbones)
        aucs.append(
            [roc_auc_score(labels, validation.predictions(m).probabilities[0, :, 1]) for m in methods]
        )
    return dict(zip(methods, np.mean(aucs, axis=0), strict=True))


@pytest.mark.parametrize(("originals", "copies"), [(90, 1), (48, 3)])
def test_random_labels_score_as_chance(originals, copies, backbones, tmp_path):
    aucs = mean_aucs(pictures(originals, copies), copies, backbones, tmp_path)
    assert 0.45 < np.mean(list(aucs.values())) < 0.55
    assert all(0.4 < auc < 0.6 for auc in aucs.values())


def test_without_grouping_copies_are_recognised(backbones, tmp_path):
    aucs = mean_aucs(pictures(48, 3), 3, backbones, tmp_path, shuffles=1, grouping=False)
    assert aucs["auto"] > 0.8
    assert np.mean(list(aucs.values())) > 0.8
