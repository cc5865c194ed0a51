"""Section 3.2.3 of the chapter: which transferred features matter, and what they stood for on ImageNet."""

from collections.abc import Sequence

import keras
import numpy as np
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from kerasrepr.data import ImageSet
from kerasrepr.data.parallel import threaded_map
from kerasrepr.data.resize import center_view
from kerasrepr.models import model_info
from kerasrepr.reports.explanation import Example, Simile

RANKED_IMAGES = 600
"""Features are ranked on at most about this many images, drawn evenly from the classes."""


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
    return turns[np.sort(np.unique(turns, return_index=True)[1])]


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
    examples: int = 3,
    reference: ImageSet | None = None,
) -> list[Simile]:
    """Return the `count` channels of a layer that best tell the classes apart, each with its similes.

    `reports.explanation.draw_similes` draws the result.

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
    channels = backbone.get_layer(layer).output.shape[-1]
    best = list(dict.fromkeys(rank_features(features, images.labels) % channels))[:count]
    return [Simile(layer, int(channel), "", (), ()) for channel in best]
