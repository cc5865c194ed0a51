"""From predictions to the content of `results.json`, which holds nothing about any one image."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerasrepr.transfer.cohort import Cohort
from kerasrepr.transfer.settings import Settings
from kerasrepr.transfer.statistics import Predictions, Scorer, mean_roc

SHORTCUT_SHARE = 0.7
"""The shortcut is near the headline when it has this share of its AUC above chance."""

MOST_VALUES, LEAST_GROUPS = 12, 5
"""Unasked, a column is broken down if it has few values, each typically shared by several groups."""


def score_methods(
    cohort: Cohort, methods: Mapping[str, Predictions], settings: Settings, folds: np.ndarray | None = None
) -> dict[str, dict[str, Any]]:
    """Return every method's scores and mean ROC curves. `auto` comes first."""
    labels, classes = cohort.images.labels, len(cohort.images.class_names)
    summaries = _scorer(cohort, settings).summaries(methods, folds)
    judged = [label for label in range(classes == 2, classes) if 0 < (labels == label).mean() < 1]
    for name, answers in methods.items():
        summaries[name]["roc"] = {
            cohort.images.class_names[label]: mean_roc(answers.probabilities[..., label], labels == label)
            for label in judged
        }
    return summaries


def shortcut_is_near(methods: Mapping[str, Mapping[str, Any]]) -> bool:
    """Say whether corners, size and format alone beat chance, and come close to the headline."""
    shortcut, headline = methods["shortcut"], methods["auto"]["auc"]
    return bool(
        shortcut["intervals"]["auc"][0] > 0.5 and shortcut["auc"] - 0.5 >= SHORTCUT_SHARE * (headline - 0.5)
    )


def by_column(cohort: Cohort, answers: Predictions, settings: Settings) -> dict[str, dict[str, Any]]:
    """Return the scores within each value of the extra columns, such as the site."""
    scorer, tables = _scorer(cohort, settings), {}
    for name, cells in cohort.images.columns.items():
        if name not in settings.by and (settings.by or settings.anonymous or len(set(cells)) > MOST_VALUES):
            continue
        parts = {value: cells == value for value in sorted(set(cells))}
        shared = np.median([len(np.unique(cohort.clusters[rows])) for rows in parts.values()])
        if name in settings.by or (len(parts) > 1 and shared >= LEAST_GROUPS):
            tables[name] = {value: _within(scorer, answers, rows) for value, rows in parts.items()}
    return tables


def _within(scorer: Scorer, answers: Predictions, rows: np.ndarray) -> dict[str, Any]:
    part = replace(scorer, labels=scorer.labels[rows], groups=scorer.groups[rows])
    return {"images": int(rows.sum()), **part.summaries({"auto": answers.take(rows)})["auto"]}


def _scorer(cohort: Cohort, settings: Settings) -> Scorer:
    return Scorer(cohort.images.labels, cohort.clusters, settings.specificity, settings.prevalence)
