"""From an answer for each image to one for each patient."""

from collections.abc import Sequence

import numpy as np

from kerasrepr.scoring.predictions import Predictions

RULES = {
    "mean": "A patient's probabilities are the mean over their images, and decide as one image's would. "
    "Where a patient's labels differ, the most severe one counts.",
    "worst": "Labels often differ within a patient, so the worst image counts: a patient's label is the most "
    "severe of their labels, and the answer is the most severe of the answers.",
    "each label": "A patient's probabilities are the mean over their images, and decide as one image's "
    "would. A patient whose images have different labels counts once for each label, with those images.",
}

MIXED = 0.1
"""If more than this share of the affected patients have differing labels, a label describes one image."""


def choose_rule(labels: np.ndarray, patients: np.ndarray, order: Sequence[int] | None) -> str:
    """Return the key of `RULES` that suits the labels. The model's answers have no say."""
    if order is None:
        return "each label"
    owners, grades = np.unique(patients, return_inverse=True)[1], np.argsort(order)[labels]
    highest, lowest = _highest(grades, owners), -_highest(-grades, owners)
    affected = (highest > 0) & (np.bincount(owners) > 1)
    return "worst" if (highest != lowest).sum() > MIXED * affected.sum() else "mean"


def join(
    answers: Predictions,
    patients: np.ndarray,
    rule: str,
    order: Sequence[int] | None = None,
    threshold: float | None = None,
) -> Predictions:
    """Return a row for each patient. Patients whom a copied image links stay in one group.

    Args:
        patients: A number for each image.
        order: The classes from the least severe up. Only "each label" does without.
        threshold: Of a two-class model, for class 1.
    """
    classes = answers.probabilities.shape[-1]
    keys = patients * classes + answers.labels if rule == "each label" else patients
    _, first, owners = np.unique(keys, return_index=True, return_inverse=True)
    ladder = np.arange(classes) if order is None else np.asarray(order)
    place = np.argsort(ladder)
    by_image, said = answers.probabilities.swapaxes(0, 1), place[answers.decided.T]
    highest = _highest(said, owners)
    if rule == "worst":  # the chance of each grade or a higher one is that of the image with the most
        at_least = _highest(by_image[..., ladder[::-1]].cumsum(axis=-1), owners)
        chances, decided = np.diff(at_least, prepend=0)[..., ::-1][..., place], ladder[highest]
    else:
        chances = np.zeros((len(first), *by_image.shape[1:]))
        np.add.at(chances, owners, by_image / np.bincount(owners)[owners, None, None])
        likeliest = chances.argmax(axis=-1) if threshold is None else chances[..., 1] >= threshold
        # Each fold has a threshold of its own, so images that agree are never overruled by the common one.
        decided = np.where(highest == -_highest(-said, owners), ladder[highest], likeliest)
    labels = ladder[_highest(place[answers.labels], owners)]
    return Predictions(labels, answers.groups[first], decided.T[..., None], chances.swapaxes(0, 1))


def _highest(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    rows = np.argsort(owners, kind="stable")
    return np.maximum.reduceat(values[rows], np.unique(owners[rows], return_index=True)[1])
