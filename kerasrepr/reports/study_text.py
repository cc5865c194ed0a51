"""The sentences of a study's report, from the content of its `results.json`."""

from collections.abc import Mapping
from typing import Any

from kerasrepr.data.wording import count, some
from kerasrepr.reports.score_text import interval, rate, with_interval

Results = Mapping[str, Any]

_METHODS = {
    "auto": "A blend of linear models on all layers, chosen inside each training fold",
    "feature-fusion": "The best layer and the hand-crafted features, in one SVM",
    "classifier-fusion": "An SVM per layer and one of hand-crafted features, then logistic regression",
    "fine-tune": "The whole pretrained network, trained further",
    "scratch": "The same network, without pretraining",
    "shortcut": "Only the corners, size and format of each image",
}
_MASKS = {"": "whole image", "seg": "automatic segmentation", "mask": "supplied masks"}


def describe_method(name: str, results: Results) -> str:
    if name in _METHODS:
        return _METHODS[name]
    features, _, mask = name.partition("-")
    if features != "handcrafted":
        return f"Transferred from {features}, {_MASKS[mask]}, SVM"
    kind = "ABCD rule" if results["settings"]["domain"] == "skin" else "Colour, Gabor, LBP and HOG"
    return f"{kind}, {_MASKS[mask]}, SVM"


def headline(results: Results) -> str:
    """Return the result in a sentence."""
    auto, classes = results["methods"]["auto"], results["classes"]
    task = (
        f"told {classes[1]} from {classes[0]}"
        if results["positive"]
        else f"told {len(classes)} classes apart"
    )
    return (
        f"On {count(results['audit']['images'])}, held out in turn, the model {task} "
        f"with a balanced accuracy of {rate(auto['balanced_accuracy'])} "
        f"(95% interval {interval(auto, 'balanced_accuracy')}) and an AUC of {with_interval(auto, 'auc')}."
    )


def warnings_for(results: Results) -> list[str]:
    """Return what a reader must know before trusting the headline."""
    methods, warnings = results["methods"], []
    if not results["settings"]["grouping"]:
        warnings.append("Grouping was off: copies and patients may span folds, which inflates every score.")
    if results["shortcut_warning"]:
        warnings.append(
            f"Possible shortcut: the corners, size and format of the images alone reach an AUC of "
            f"{rate(methods['shortcut']['auc'], 'auc')}, against {rate(methods['auto']['auc'], 'auc')} "
            "for the model. It may be recognising the camera, the site or the framing. "
            "Confirm it on an outside set."
        )
    if methods["auto"]["intervals"]["auc"][0] <= 0.5:
        warnings.append("The model is not clearly better than chance: the interval of its AUC reaches 0.5.")
    if "test" in results:
        sizes = zip(results["classes"], results["test"]["audit"]["counts"], strict=True)
        if missing := [name for name, size in sizes if not size]:
            warnings.append(
                f"The outside set has no image of {some(missing)}, so the scores that need one are n/a."
            )
    return warnings


def outside_set(results: Results) -> str:
    """Say what the outside set holds, and how far it is known to be independent."""
    audit = results["test"]["audit"]
    sentences = [f"The outside set held {_composition(results, audit)}."]
    sentences += [f"We excluded a further {count(n)} ({reason})." for reason, n in audit["excluded"].items()]
    if audit["without_group"] or results["audit"]["without_group"]:
        sentences.append(
            "It may share patients with the study, because some images had no patient identifier."
        )
    return " ".join(sentences)


def _composition(results: Results, audit: Results) -> str:
    sizes = zip(results["classes"], audit["counts"], strict=True)
    return f"{count(audit['images'])} ({'; '.join(f'{name}: {size:,}' for name, size in sizes)})"


def methods_paragraph(results: Results) -> str:
    """Return the procedure in the words of a paper."""
    return " ".join([*_data(results), *_procedure(results), *_statistics(results)])


def _data(results: Results) -> list[str]:
    audit, settings = results["audit"], results["settings"]
    sentences = [f"We analysed {_composition(results, audit)}."]
    sentences += [f"We excluded {count(size)} ({reason})." for reason, size in audit["excluded"].items()]
    if "supplied_splits" in audit:
        sentences.append("The supplied splits were pooled.")
    repeats = f", repeated {settings['repeats']} times" if settings["repeats"] > 1 else ""
    sentences.append(f"All methods shared one stratified {settings['folds']}-fold cross-validation{repeats}.")
    if not settings["grouping"]:
        return [*sentences, "Folds ignored copies and patients, so the scores may be inflated."]
    together = (
        "" if audit["without_group"] >= audit["images"] else ", and the images of one patient or group,"
    )
    sentences.append(
        f"Identical and near-identical images{together} were kept in one fold "
        f"({count(audit['groups'], 'group')})."
    )
    if audit["without_group"]:
        share = "no image had" if not together else f"{count(audit['without_group'])} lacked"
        sentences.append(
            f"Independence of patients could not be verified, because {share} a patient identifier."
        )
    return sentences


def _procedure(results: Results) -> list[str]:
    turns = ", of the upright image or averaged over its eight flips and turns" * results["settings"]["turns"]
    sentences = [
        "Whole images were resized to {} x {} pixels".format(*results["input"])
        + f" and passed through a pretrained network ({results['backbone']}).",
        f"The main method pooled each of {', '.join(results['layers'])} (a feature map to its spatial "
        f"mean and standard deviation){turns}, standardised the features, "
        "and blended class-balanced ridge classifiers.",
        "Pooling, penalties, blend, logistic calibration and decision rule were chosen within each training "
        "fold, by leave-one-group-out validation.",
    ]
    if set(results["methods"]) - {"auto", "shortcut", *results["recipes"]}:
        sentences.append(
            "Baselines scaled each feature to 0-1 and used a class-balanced RBF support vector machine, "
            "tuned for AUC in grouped inner folds."
        )
    for name, recipe in results["recipes"].items():
        sentences.append(
            f"For the {name} baseline, a network was trained on each training fold for "
            f"{count(recipe['epochs'], 'epoch')} at {recipe['image_size']} pixels, "
            f"in batches of {recipe['batch_size']}."
        )
        if recipe.get("refitted"):
            sentences.append(
                "Its classifier was then refitted to that fold as a calibrated ridge classifier."
            )
    return sentences


def _statistics(results: Results) -> list[str]:
    sentences = [
        "Scores were computed from the pooled held-out predictions of each repeat and averaged; "
        "95% intervals are Wilson's, at the effective sample size that the variation between groups implies, "
        "and differences between methods come from 1,000 paired bootstrap resamples of whole groups."
    ]
    if "test" in results:
        sentences += [
            "The pipeline was then refitted on all images and applied once, unchanged, to an outside set.",
            outside_set(results),
        ]
    return [*sentences, f"The analysis used kerasrepr {results['versions']['kerasrepr']}."]
