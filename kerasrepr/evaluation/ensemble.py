"""Averaging the probabilities of several models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerasrepr.errors import InputError
from kerasrepr.evaluation.classes import match_classes
from kerasrepr.info import ModelInfo


class Ensemble:
    """The mean of models that have the same classes, in any order.

    Attributes:
        info: The first member's, with the mean of the members' thresholds if any has one.
    """

    def __init__(self, members: Sequence[ModelInfo]) -> None:
        if len(members) < 2:
            raise InputError("An ensemble needs at least two models.")
        first = members[0]
        self._columns = [match_classes(first.class_names, first.synsets, member) for member in members]
        for member, columns in zip(members, self._columns, strict=True):
            if sorted(columns) != list(range(len(member.class_names))):
                raise InputError("These models have different classes, so they cannot be averaged.")
        self.info = first
        if any(member.threshold is not None for member in members):
            own = np.array([0.5 if member.threshold is None else member.threshold for member in members])
            swapped = [columns[0] == 1 for columns in self._columns]
            self.info = replace(first, threshold=float(np.where(swapped, 1 - own, own).mean()))

    def __call__(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.mean(
            [rows[:, columns] for rows, columns in zip(outputs, self._columns, strict=True)], axis=0
        )
