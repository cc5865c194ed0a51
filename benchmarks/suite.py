"""Balanced accuracy of `auto` on six tasks, beside ResNet-18 alone and a notebook's DINOv2, on shared folds.

Nothing is timed, so the features go through the usual cache.
"""

import numpy as np

TASKS = {
    "melanoma": "PH2, melanoma",
    "ph2": "PH2, three classes",
    "ear": "Otoscope frames",
    "busi": "Breast ultrasound",
    "pacs": "PACS art, 30 per class",
    "odir": "ODIR, 600 patients",
}
METHODS = ("`auto`", "ResNet-18, eight turns", "DINOv2-small, logistic regression")


def measure(bench, tasks=None, repeats=3, seed=0):
    import kerasrepr.tuning  # noqa: F401
    from kerasrepr.probing.backbones import Backbones

    default, alone, scores = Backbones(), Backbones("resnet18.a1_in1k", turns=True), []
    for task in tasks.split(",") if tasks else TASKS:
        cohort = admitted(load_task(bench.data, task))
        scores.append(compare(cohort, default, alone, int(repeats), int(seed)))
        cells = {name: f"{100 * score:.1f}" for name, score in zip(METHODS, scores[-1], strict=True)}
        yield {"Task": TASKS[task], "Images": f"{len(cohort.images):,}", **cells}
    if not tasks:
        errors = 100 * (1 - np.mean(scores, axis=0))
        cells = {name: f"{error:.1f}" for name, error in zip(METHODS, errors, strict=True)}
        yield {"Task": "Mean balanced error", "Images": "", **cells}


def load_task(data, task):
    from kerasrepr.data import load_images

    rng = np.random.default_rng(0)
    if task == "melanoma":
        return load_images(data / "ph2", positive="melanoma")
    if task == "pacs":
        images = load_images(data / "pacs/art_painting")
        members = (np.flatnonzero(images.labels == label) for label in range(len(images.class_names)))
        return images.take(np.sort(np.concatenate([rng.permutation(rows)[:30] for rows in members])))
    if task == "odir":  # each eye has one of eight labels
        columns = {"path": "filename", "label": "labels", "group": "ID"}
        images = load_images(data / "odir/full_df.csv", columns=columns)
        patients = set(rng.permutation(sorted(set(images.groups)))[:600])
        return images.take(np.array([group in patients for group in images.groups]))
    return load_images(data / task)


def admitted(images):
    """Return the images that a study would use, with its groups."""
    from kerasrepr.transfer import StudySettings
    from kerasrepr.transfer.cohort import admit

    return admit(images, {name: name for name in images.class_names}, StudySettings())


def compare(cohort, default, alone, repeats, seed):
    """Return the balanced accuracy of each of `METHODS`, averaged over the repeats."""
    from sklearn.metrics import balanced_accuracy_score

    from kerasrepr.data import splits

    images, labels, groups = cohort.images, cohort.images.labels, cohort.clusters
    both, turned = (each.extract(cohort.digests, images.image)["auto"] for each in (default, alone))
    layers = dict(zip(default.layers, np.split(both, np.cumsum(default.widths)[:-1], axis=1), strict=True))
    contenders = [
        (both, lambda *taught: default.new_blend().fit(*taught)),
        (turned, lambda *taught: alone.new_blend().fit(*taught)),
        (layers["dinov2_small_class_token"], tuned_logistic_regression),
    ]

    def score(X, fit, folds):
        decided = np.empty_like(labels)
        for train in (folds != fold for fold in range(5)):
            decided[~train] = fit(X[train], labels[train], groups[train]).predict(X[~train])
        return balanced_accuracy_score(labels, decided)

    draws = splits.folds(labels, groups, 5, repeats, seed)
    return [np.mean([score(X, fit, folds) for folds in draws]) for X, fit in contenders]


def tuned_logistic_regression(X, labels, groups):
    """Standardised and class-balanced, with the C that gives the best balanced accuracy in grouped folds."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from kerasrepr.transfer.svm import inner_folds

    pipeline = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
    grid, folds = {"logisticregression__C": np.logspace(-4, 1, 6)}, inner_folds(labels, groups, 5)
    return GridSearchCV(pipeline, grid, scoring="balanced_accuracy", cv=PredefinedSplit(folds)).fit(X, labels)
