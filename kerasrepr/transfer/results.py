"""From predictions to the content of `results.json`, which holds nothing about any one image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerasrepr.scoring import Predictions, diagnostic, roc
from kerasrepr.transfer.cohort import Cohort
from kerasrepr.transfer.settings import StudySettings

SHORTCUT_SHARE = 1 / 3
"""A shortcut matters when it has this share of the headline's lead over chance."""

MOST_VALUES, LEAST_GROUPS = 12, 5
"""Unasked, a column is broken down if it has few values, each typically shared by several groups."""


def score_methods(
    cohort: Cohort,
    methods: Mapping[str, Predictions],
    settings: StudySettings,
    folds: np.ndarray | None = None,
) -> dict[str, dict[str, Any]]:
    """Return every method's scores and mean ROC curves. `auto` comes first."""
    names = cohort.images.class_names
    summaries = diagnostic.summaries(methods, folds, settings.specificity, settings.prevalence)
    for name, answers in methods.items():
        summaries[name]["roc"] = roc.mean_curves(answers, names, roc.judged_classes(len(names)))
    return summaries


def shortcut_is_near(methods: Mapping[str, Mapping[str, Any]]) -> bool:
    """Say whether corners, size and format alone clearly beat chance, by much of what the model does."""
    shortcut, headline = methods["shortcut"], methods["auto"]
    chances = {"auc": 0.5, "balanced_accuracy": 1 / len(headline["confusion"])}
    return any(
        shortcut["intervals"][key][0] > chance
        and shortcut[key] - chance >= SHORTCUT_SHARE * (headline[key] - chance)
        for key, chance in chances.items()
    )


def by_column(cohort: Cohort, answers: Predictions, settings: StudySettings) -> dict[str, dict[str, Any]]:
    """Return the scores within each value of the extra columns, such as the site."""
    tables = {}
    for name, cells in cohort.images.columns.items():
        if name not in settings.by and (settings.by or settings.anonymous or len(set(cells)) > MOST_VALUES):
            continue
        parts = {value: cells == value for value in sorted(set(cells))}
        shared = np.median([len(np.unique(cohort.clusters[rows])) for rows in parts.values()])
        if name in settings.by or (len(parts) > 1 and shared >= LEAST_GROUPS):
            tables[name] = {value: _within(answers.take(rows), settings) for value, rows in parts.items()}
    return tables


def _within(answers: Predictions, settings: StudySettings) -> dict[str, Any]:
    summaries = diagnostic.summaries({"auto": answers}, None, settings.specificity, settings.prevalence)
    return {"images": len(answers.labels), **summaries["auto"]}
