"""Which labels are most likely wrong, by the answers of models that never saw the image or its group."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kerasrepr.files import write_csv
from kerasrepr.probing.calibration import priors
from kerasrepr.scoring import Predictions
from kerasrepr.transfer.cohort import Cohort


@dataclass(frozen=True)
class Suspect:
    """The evidence against one image's label.

    Attributes:
        row: The image.
        predicted: The class that it was most often given instead, or its label if it never was.
        label_probability: The mean over the repeats, with the classes as common as they are in the study.
            Slips from a common class make up much of a rare one, so a rare label needs more support.
        wrong: In how many repeats.
        disputed: Whether that is at least half of them.
    """

    row: int
    predicted: int
    label_probability: float
    wrong: int
    disputed: bool


def rank_suspects(answers: Predictions) -> list[Suspect]:
    """Return every image, the one whose label is least likely first."""
    labels, wrong = answers.labels, answers.decided != answers.labels
    chances = answers.probabilities / priors(labels) * np.bincount(labels)
    support = (chances[:, np.arange(len(labels)), labels] / chances.sum(axis=-1)).mean(axis=0)

    def suspect(row: int) -> Suspect:
        others = answers.decided[wrong[:, row], row]
        predicted = np.bincount(others).argmax() if len(others) else labels[row]
        return Suspect(row, int(predicted), float(support[row]), len(others), 2 * len(others) >= len(wrong))

    return list(map(suspect, np.argsort(support, kind="stable").tolist()))


def write_suspects(path: Path, cohort: Cohort, answers: Predictions) -> None:
    images, names, repeats = cohort.images, cohort.images.class_names, len(answers.decided)
    rows = (
        [
            *(images.paths[one.row], names[images.labels[one.row]], names[one.predicted]),
            *(one.label_probability, one.wrong, repeats, cohort.clusters[one.row]),
        ]
        for one in rank_suspects(answers)
    )
    write_csv(path, ["path", "label", "predicted", "label_probability", "wrong", "repeats", "group"], rows)
