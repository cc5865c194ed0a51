"""How often a model's decisions are right."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kerasrepr.data.wording import count, some
from kerasrepr.scoring.intervals import Interval, mean_interval
from kerasrepr.scoring.predictions import Predictions


@dataclass(frozen=True)
class Scores:
    """How well a model did. Rates are fractions, and their 95% intervals allow for groups.

    Attributes:
        images: The number scored.
        groups: The number of independent groups among them.
        top1: The share of right decisions.
        top5: The share whose class is among the five likeliest.
        balanced_accuracy: The mean of `recall`.
        recall: For each class that has images, by name.
        missing_classes: The classes without images, which balanced accuracy therefore leaves out.
    """

    images: int
    groups: int
    top1: float
    top5: float
    balanced_accuracy: float
    top1_interval: Interval
    top5_interval: Interval
    balanced_accuracy_interval: Interval
    recall: dict[str, float]
    missing_classes: tuple[str, ...]

    def remark(self) -> str:
        """Say which classes the score lacks, if any."""
        if not self.missing_classes:
            return ""
        total = count(len(self.recall) + len(self.missing_classes), "class")
        return (
            f"Balanced accuracy covers {len(self.recall):,} of {total}: "
            f"there is no image of {some(self.missing_classes)}."
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def score(predictions: Predictions, class_names: Sequence[str]) -> Scores:
    """Score the decisions. Labels and decisions both index `class_names`."""
    labels, groups, right = predictions.labels, predictions.groups, predictions.right
    in_top5 = (predictions.ranked[..., :5] == labels[:, None]).any(axis=-1).mean(axis=0)
    totals = np.bincount(labels, minlength=len(class_names))
    present = np.flatnonzero(totals).tolist()
    recall = np.bincount(labels, right)[present] / totals[present]
    return Scores(
        images=len(labels),
        groups=len(np.unique(groups)),
        top1=float(right.mean()),
        top5=float(in_top5.mean()),
        balanced_accuracy=float(recall.mean()),
        top1_interval=mean_interval(right, groups),
        top5_interval=mean_interval(in_top5, groups),
        balanced_accuracy_interval=mean_interval(right, groups, labels),
        recall={class_names[index]: float(value) for index, value in zip(present, recall, strict=True)},
        missing_classes=tuple(name for name, total in zip(class_names, totals, strict=True) if not total),
    )
