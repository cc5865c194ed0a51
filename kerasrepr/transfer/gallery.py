"""The pictures of a study's report. Those of the user's images are patient data."""

from pathlib import Path

import numpy as np

from kerasrepr.data.resize import resize
from kerasrepr.reports.study import Picture
from kerasrepr.scoring import Predictions
from kerasrepr.transfer.cohort import Cohort
from kerasrepr.transfer.handcrafted import segment

SIDE = 220
MOST_ERRORS, SEGMENTATIONS = 24, 8


def misclassified(cohort: Cohort, answers: Predictions) -> list[Picture]:
    """Return images that were wrong in half of the repeats or more: one per group, the surest first."""
    images, names = cohort.images, cohort.images.class_names
    wrong = answers.decided != images.labels
    truth = answers.probabilities.mean(axis=0)[np.arange(len(images)), images.labels]
    rows = np.argsort(truth)
    rows = rows[wrong[:, rows].mean(axis=0) >= 0.5]
    rows = rows[np.sort(np.unique(cohort.clusters[rows], return_index=True)[1])]
    pictures = []
    for row in rows[:MOST_ERRORS]:
        called = np.bincount(answers.decided[wrong[:, row], row]).argmax()
        often = f"{wrong[:, row].sum()} of {len(wrong)} wrong"
        caption = f"{names[images.labels[row]]}, called {names[called]} ({often})"
        pictures.append(Picture(_shrunk(images.image(row)), Path(images.paths[row]).name, caption))
    return pictures


def segmentations(cohort: Cohort, domain: str) -> list[Picture]:
    """Return a few images, spread over the classes, dimmed outside their automatic mask."""
    images = cohort.images
    members = [np.flatnonzero(images.labels == label) for label in range(len(images.class_names))]
    each = max(1, SEGMENTATIONS // len(members))
    rows = [row for rows in members for row in rows[:: -(-len(rows) // each)]]
    pictures = []
    for row in rows[:SEGMENTATIONS]:
        image = images.image(row)
        dimmed = _shrunk(np.where(segment(image, domain)[..., None], image, image // 3))
        pictures.append(Picture(dimmed, Path(images.paths[row]).name, images.class_names[images.labels[row]]))
    return pictures


def _shrunk(image: np.ndarray) -> np.ndarray:
    height, width = (max(1, side * SIDE // max(image.shape[:2])) for side in image.shape[:2])
    return resize(image, (height, width))
