"""Section 3.2.3 of the chapter: which transferred features matter, and what they stood for on ImageNet."""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from kerasrepr.data import ImageSet
from kerasrepr.explanation.channels import Channels
from kerasrepr.explanation.results import Simile

RANKED_IMAGES = 600
"""Features are ranked on at most about this many images, drawn evenly from the classes."""

BACKDROP_IMAGES = 4
REFERENCES = 3


def rank_features(
    features: np.ndarray, labels: np.ndarray, share: float = 0.2, until: int = 20
) -> np.ndarray:
    """Return the columns of `features`, best first, as Weka's SVMAttributeEval ranks them.

    A linear SVM is fitted again and again, and each round drops the features with the smallest squared
    weights. With several classes each is ranked against the rest, and the rankings take turns.

    Args:
        features: (images, columns).
        labels: One class per image.
        share: Of the remaining features, to drop in a round. With 0, one is dropped.
        until: Drop one at a time once this many remain.
    """
    scaled = minmax_scale(np.asarray(features, float))
    classes = np.unique(labels)
    targets = classes[1:] if len(classes) == 2 else classes
    turns = np.stack(
        [_eliminate(scaled, labels == target, share, until) for target in targets], axis=1
    ).ravel()
    return turns[_first_of_each(turns)]


def _eliminate(features: np.ndarray, positive: np.ndarray, share: float, until: int) -> np.ndarray:
    # scikit-learn's RFE drops a share of the original count, and ties all that it drops in a round.
    order, left = np.arange(features.shape[1]), features.shape[1]
    while left > 1:
        kept = features[:, order[:left]]
        svm = SVC(kernel="precomputed", tol=1e-5).fit(kept @ kept.T, positive)
        weights = svm.dual_coef_[0] @ kept[svm.support_]
        order[:left] = order[np.argsort(-np.abs(weights), kind="stable")]
        left -= max(1, min(int(share * left), left - until))
    return order


def find_similes(
    backbone: keras.Model,
    layer: str,
    features: np.ndarray,
    images: ImageSet,
    *,
    count: int = 6,
    examples: int = 2,
    reference: ImageSet | None = None,
) -> list[Simile]:
    """Return the `count` channels of a layer that best tell the classes apart, each with its similes.

    `drawing.draw_similes` draws the result. A study keeps each one's `to_json()` in the list
    "similes" of its results.json, where `explain` finds them.

    Args:
        backbone: The pretrained network with its own classifier, as `load_model` returns it.
        layer: One of its layers, such as "stage2" or "fc6".
        features: That layer's features of `images`, where column `i` comes from channel `i % channels`:
            averaged over space, flattened, or several poolings side by side.
        images: The user's images, with their labels.
        count: The number of channels.
        examples: How many of the images to show for each. With 0 the result holds no patient data.
        reference: Photographs to search for what excites each channel.
    """
    features = features.reshape(len(images), -1)
    members = [np.flatnonzero(images.labels == label) for label in np.unique(images.labels)]
    rng, quota = np.random.default_rng(0), max(2, RANKED_IMAGES // len(members))
    ranked = np.concatenate([rng.permutation(rows)[:quota] for rows in members])
    width = backbone.get_layer(layer).output.shape[-1]
    order = rank_features(features[ranked], images.labels[ranked])
    columns = order[_first_of_each(order % width)][:count]

    channels = Channels(backbone, layer, columns % width)
    exciting = np.argsort(-features[:, columns].T)
    means = np.stack([features[np.ix_(rows, columns)].mean(axis=0) for rows in members])
    favoured = [images.class_names[images.labels[members[best][0]]] for best in means.argmax(axis=0)]
    backdrop = np.stack(list(channels.views(images, rng.permutation(ranked)[:BACKDROP_IMAGES])))
    similes = describe_channels(channels, favoured, channels.ties(backdrop), reference)
    if not examples:
        return similes
    shown = channels.examples(images, exciting[:, :examples])
    return [replace(simile, examples=own) for simile, own in zip(similes, shown, strict=True)]


def describe_channels(
    channels: Channels, favoured: Sequence[str], ties: Sequence[tuple[str, ...]], reference: ImageSet | None
) -> list[Simile]:
    """Return each channel's simile, with its preferred input and any references but no examples."""
    found = [()] * len(favoured) if reference is None else channels.strongest(reference, REFERENCES)
    parts = channels.indices, favoured, ties, channels.preferred_inputs(), found
    return [Simile(channels.layer, *fields) for fields in zip(*parts, strict=True)]


def _first_of_each(values: np.ndarray) -> np.ndarray:
    """Return the positions at which each distinct value first appears, in order."""
    return np.sort(np.unique(values, return_index=True)[1])
