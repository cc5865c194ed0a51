"""A whole study: audit, features, cross-validation, the final model and the report."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import sklearn

from kerasrepr.data import Data, ImageSet, load_images, splits
from kerasrepr.data.audit import fingerprint
from kerasrepr.data.imageset import digest
from kerasrepr.data.loading import load_classes
from kerasrepr.data.pixel_range import choose_pixel_range
from kerasrepr.errors import InputError
from kerasrepr.explanation.drawing import draw_similes
from kerasrepr.explanation.results import Simile
from kerasrepr.explanation.similes import find_similes
from kerasrepr.files import StrPath, atomic, claim, read_record
from kerasrepr.models import update_info
from kerasrepr.models.loading import MODEL_FILE
from kerasrepr.probing.backbones import DEFAULT_BACKBONES, Backbone, Backbones
from kerasrepr.probing.features import DEFAULT_CNN
from kerasrepr.probing.store import Arrays
from kerasrepr.records.folders import versions
from kerasrepr.records.seen import SeenImages
from kerasrepr.reports.study import FORMAT_VERSION, Gallery, write_report
from kerasrepr.reports.study_text import warnings_for
from kerasrepr.scoring import Predictions
from kerasrepr.scoring.details import details
from kerasrepr.transfer import folder, gallery, results
from kerasrepr.transfer.characteristics import Characteristics
from kerasrepr.transfer.cohort import (
    LEAST_GROUPS,
    Cohort,
    admit,
    admit_outside,
    define_task,
    require_every_class,
    set_test_apart,
    without_seen,
)
from kerasrepr.transfer.folder import Study
from kerasrepr.transfer.learning import learning_curve
from kerasrepr.transfer.methods import Fold, gather_features
from kerasrepr.transfer.networks import NetworkMethod
from kerasrepr.transfer.settings import (
    MOST_CLASSES,
    MOST_IMAGES,
    NETWORKS,
    PAPER_LAYERS,
    SVM_LIMIT,
    StudySettings,
    choose_methods,
    suits_svm,
)
from kerasrepr.transfer.suspects import rank_suspects, write_suspects
from kerasrepr.transfer.validation import CrossValidation

logger = logging.getLogger(__name__)

PAPER_BACKBONE = "alexnet.bvlc_in1k"


def study(
    data: Data,
    out: StrPath | None = None,
    *,
    backbone: Backbone | Sequence[Backbone] | None = None,
    test: Data | None = None,
    reference: Data | None = None,
    **options: Any,
) -> Study:
    """Cross-validate transfer learning on labelled images, and write a report and a model.

    Calling it again after an interruption continues the study. A finished one is never overwritten.

    Args:
        data: The labelled images. Supplied splits are pooled.
        out: The study's folder. By default studies/NAME.
        backbone: Published weights, a run folder, a file or a model, or a list for `auto` to blend. By
            default DINOv2-small and ResNet-18. The other methods use the first CNN among them.
        test: An outside set, on which the final model is scored once. If it is `data`, its test split.
        reference: Photographs in which to find what the most useful features respond to.
        **options: The fields of `StudySettings`.

    Example:
        >>> done = study("PH2Dataset", positive="melanoma")
        >>> done.results["methods"]["auto"]["balanced_accuracy"]
    """
    settings = StudySettings(**options)
    source = load_classes(data, settings.positive)
    settings = settings.resolved(source)
    if settings.anonymous and reference is not None:
        raise InputError(
            "--reference puts photographs in the report, and --anonymous allows none. "
            "Leave it out, and pass it to `kerasrepr explain` afterwards."
        )
    task = define_task(source, settings.positive)
    classes = len(set(task.values()))
    _check_size(source, classes)
    results.scoring_task(tuple(dict.fromkeys(task.values())), settings.grades)  # refuses a typo early
    place = folder.default_folder(source.name) if out is None else Path(out)
    folder.require_free(place)
    outside = None if test is None else load_classes(test, settings.positive)
    source, outside = set_test_apart(source, outside)
    photographs = None if reference is None else load_images(reference)
    backbones = _open_backbones(backbone, place, settings)
    extractor = backbones.main
    if settings.protocol == "paper" and extractor.layers != PAPER_LAYERS:
        raise InputError("--protocol paper needs pool5, fc6 and fc7. Pass an AlexNet or a VGG as --backbone.")
    if photographs is not None and extractor.is_transformer:
        raise InputError(f"--reference illustrates a CNN's similes. Add {DEFAULT_CNN} to --backbone.")
    methods = choose_methods(settings.methods, extractor.layers, source, classes)
    settings = replace(settings, methods=methods, turns=backbones.wants_turns)
    with claim(place):
        asked = settings.pixel_range or folder.begun_pixel_range(place)
        cohort = admit(replace(source, pixel_range=choose_pixel_range(source, asked)), task, settings)
        require_every_class(cohort)
        seen = backbones.seen()
        held_out = (
            None if outside is None else without_seen(admit_outside(outside, cohort, task, settings), seen)
        )
        cohort = without_seen(cohort, seen, max(LEAST_GROUPS, settings.folds or 0))
        work = _Work(place, cohort, backbones, settings)
        work.cross_validate()
        work.refit(task, held_out, seen)
        work.examine(held_out)
        return work.report(photographs)


def _open_backbones(
    asked: Backbone | Sequence[Backbone] | None, place: Path, settings: StudySettings
) -> Backbones:
    """Return those asked for, or else the protocol's, unless a study in this folder began with the CNN."""
    if asked is not None or settings.protocol == "paper":
        return Backbones(PAPER_BACKBONE if asked is None else asked, settings.turns, **settings.stated)
    begun = None
    with suppress(OSError, InputError):  # there is no plan, or `folder.begin` will say what is wrong with it
        begun = read_record(place / folder.UNFINISHED / "plan.json", FORMAT_VERSION).get("backbone")
    if (
        isinstance(begun, str)
        and (alone := Backbones(DEFAULT_CNN, settings.turns, **settings.stated)).key == begun
    ):
        logger.info("This study began with %s alone, and continues with it.", DEFAULT_CNN)
        return alone
    return Backbones(DEFAULT_BACKBONES, settings.turns, **settings.stated)


def _check_size(source: ImageSet, classes: int) -> None:
    if len(source) > MOST_IMAGES or classes > MOST_CLASSES:
        raise InputError(
            f"A study takes up to {MOST_IMAGES:,} images in {MOST_CLASSES} classes, and {source.name} has "
            f"{len(source):,} in {classes:,}. Use: kerasrepr train resnet18 --weights a1_in1k"
        )
    if not suits_svm(len(source), classes):
        logger.info("The SVM methods are left out: they take up to %s.", SVM_LIMIT)


class _Work:
    """The steps of a study after its audit, which fill in `record`."""

    def __init__(self, place: Path, cohort: Cohort, backbones: Backbones, settings: StudySettings) -> None:
        self.place, self.cohort, self.backbones, self.settings = place, cohort, backbones, settings
        images, extractor, backbone = cohort.images, backbones.main, backbones.main_source
        weights = place / folder.UNFINISHED / MODEL_FILE if isinstance(backbone, keras.Model) else backbone
        self.networks = {
            name: NetworkMethod(extractor.info, weights if name == "fine-tune" else None, settings)
            for name in NETWORKS
            if name in settings.methods
        }
        self.folds = self._folds(cohort.clusters)
        taught = images.take(self.folds[0] != 0)
        recipes = {
            name: {"image_size": n.size, **asdict(n.recipe(taught))} for name, n in self.networks.items()
        }
        decisive = ("folds", "repeats", "seed", "protocol", "domain", "turns", "grouping", "image_size")
        plan = {name: getattr(settings, name) for name in decisive}
        plan["recipe"] = {name: str(value) for name, value in settings.recipe.items()}
        plan["pixel_range"] = list(images.pixel_range) if images.pixel_range else None
        contents = {"data": cohort.digests}
        if images.masks is not None and "handcrafted-mask" in settings.methods:
            contents["masks"] = np.array([digest(images.read(mask)) for mask in images.masks])
        inputs = {name: fingerprint(images, digests) for name, digests in contents.items()}
        finished = folder.begin(place, {**plan, "backbone": backbones.key, **inputs})
        if weights is not backbone and "fine-tune" in self.networks:
            extractor.backbone.save(weights)
        self.validation = CrossValidation(
            images, cohort.clusters, self.folds, finished, settings.protocol != "paper"
        )
        self.features: Arrays = {}
        self.predictions: dict[str, Predictions] = {}
        self.record: dict[str, Any] = {
            "source": None if settings.anonymous else Path(images.name).resolve().name,
            "fingerprint": inputs["data"],
            "classes": list(images.class_names),
            "positive": images.class_names[1] if len(images.class_names) == 2 else None,
            "backbone": backbones.names[backbones.extractors.index(extractor)],
            "backbones": backbones.names,
            "layers": list(extractor.layers),
            "input": list(extractor.info.rule.crop),
            "settings": {
                **plan,
                "turns": extractor.turns,
                "specificity": settings.specificity,
                "prevalence": settings.prevalence,
            },
            "recipes": recipes,
            "versions": {**versions(), "sklearn": sklearn.__version__},
            "audit": cohort.to_json(),
        }

    def _folds(self, groups: np.ndarray) -> np.ndarray:
        images, settings = self.cohort.images, self.settings
        return splits.folds(
            images.labels,
            groups,
            settings.folds or 0,
            settings.repeats or 0,
            settings.seed,
            images.class_names,
        )

    def cross_validate(self) -> None:
        cohort, settings, validation = self.cohort, self.settings, self.validation
        for name, network in self.networks.items():
            validation.announce(name, network)
        self.features = gather_features(cohort, self.backbones, settings.methods, str(settings.domain))
        quick = [name for name in settings.methods if name not in self.networks]
        validation.run_classifiers(quick, self.features, self.backbones)
        for name, network in self.networks.items():
            validation.run_network(name, network)
        self.predictions = {name: validation.predictions(name) for name in settings.methods}
        self.record["methods"] = scores = results.score_methods(
            cohort, self.predictions, settings, self.folds
        )
        self.record["shortcut_warning"] = results.shortcut_is_near(scores)
        if "dice" in self.features:
            self.record["segmentation_dice"] = float(self.features["dice"].mean())
        if self.record["audit"]["groups"] < 0.98 * len(cohort.images):  # else only noise would differ
            alone = np.arange(len(cohort.images))
            plain = replace(validation, groups=alone, folds=self._folds(alone))
            plain.run_classifiers(["auto"], self.features, self.backbones)
            claimed = {"auto": plain.predictions("auto")}
            self.record["plain_folds"] = results.score_methods(cohort, claimed, settings)["auto"]

    def refit(self, task: dict[str, str], outside: Cohort | None, seen: SeenImages) -> None:
        """Fit `auto` to all the images and save it. Then score the outside set, with nothing changed."""
        cohort, backbones = self.cohort, self.backbones
        blend = backbones.new_blend().fit(self.features["auto"], cohort.images.labels, cohort.clusters)
        model, pixel_range = backbones.model(blend, task), cohort.images.pixel_range
        update_info(model, pixel_range=pixel_range, **seen.as_info())
        with atomic(self.place / MODEL_FILE) as staged:
            model.save(staged)
        threshold = float(blend.priors_[1]) if self.record["positive"] else None
        self.record["model"] = {**backbones.choices(blend), "threshold": threshold}
        folder.write_predictions(self.place / "predictions.csv", cohort, self.predictions, self.folds)
        folder.write_split(self.place, cohort, outside)
        meaning = results.scoring_task(cohort.images.class_names, self.settings.grades, threshold)
        inside = details(self.predictions["auto"], meaning, cohort.images.groups)
        self.record["methods"]["auto"] |= inside
        if outside:
            features = backbones.extract(outside.digests, outside.images.image, pixel_range)["auto"]
            decided, chances = blend.predict(features)[None, :, None], blend.predict_proba(features)[None]
            answers = {"auto": Predictions(outside.images.labels, outside.clusters, decided, chances)}
            scores = results.score_methods(outside, answers, self.settings)["auto"]
            rule = inside["patients"] and inside["patients"]["rule"]  # not chosen by the outside labels
            scores |= details(answers["auto"], meaning, outside.images.groups, rule)
            self.record["test"] = {**scores, "audit": outside.to_json()}
            folder.write_predictions(self.place / "test_predictions.csv", outside, answers)
        else:  # an interrupted attempt may have had one
            (self.place / "test_predictions.csv").unlink(missing_ok=True)

    def _similes(self, reference: ImageSet | None) -> list[Simile]:
        """Describe the channels of the CNN's layer that counts most, if there is a CNN."""
        extractor, shares = self.backbones.main, self.record["model"]["shares"]
        if extractor.is_transformer:
            return []
        layer = max(reversed(extractor.layers), key=shares.get)
        return find_similes(
            extractor.backbone,
            layer,
            self.features[layer],
            self.cohort.images,
            examples=0 if self.settings.anonymous else 2,
            reference=reference,
        )

    def examine(self, outside: Cohort | None) -> None:
        """Describe the cohort, and ask `auto`'s answers about its parts, its labels and its size."""
        cohort, settings, answers = self.cohort, self.settings, self.predictions["auto"]
        described = Characteristics(cohort, outside, settings.by, settings.anonymous)
        self.record["cohort"] = described.table()
        self.record["by"] = results.by_column(described.breakdowns(), answers, settings)
        self.record["disputed"] = sum(one.disputed for one in rank_suspects(answers))
        write_suspects(self.place / "suspects.csv", cohort, answers)

        def logits(train: np.ndarray) -> np.ndarray:
            return Fold(self.features, self.backbones, answers.labels, answers.groups, train).logits("auto")

        self.record["learning_curve"] = learning_curve(answers, self.folds, logits, settings.seed)

    def report(self, reference: ImageSet | None) -> Study:
        cohort, settings, similes = self.cohort, self.settings, self._similes(reference)
        self.record["similes"] = [simile.to_json() for simile in similes]
        pictures = Gallery(draw_similes=partial(draw_similes, similes) if similes else None)
        if not settings.anonymous:
            pictures = replace(pictures, errors=gallery.misclassified(cohort, self.predictions["auto"]))
        if not settings.anonymous and any(name.endswith(("-seg", "-fusion")) for name in settings.methods):
            pictures = replace(pictures, masks=gallery.segmentations(cohort, str(settings.domain)))
        write_report(self.place, self.record, pictures)
        for warning in warnings_for(self.record):
            logger.warning(warning)
        return folder.finish(self.place, self.record)
