"""From pairs of copies to clusters, without letting images that follow one template chain into one."""

import logging
from functools import partial

import numpy as np

from kerasrepr.data.audit import likeness, turns
from kerasrepr.data.audit.thumbnails import in_parts
from kerasrepr.data.linking import components
from kerasrepr.data.wording import count

logger = logging.getLogger(__name__)

STRICTER = (0.6, 0.8, 0.9, 0.97, np.inf)
"""What the pairs of a suspect cluster must share beyond its template, round after round."""

MOST_TURNED = 16
"""A picture lies in eight ways. Turns that unite twice as many clusters are matching a symmetric template."""


def clusters_of(grey: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Number the thumbnails so that a chain of pairs shares a number. Turns only ever unite clusters."""
    upright_pairs, turned_pairs = pairs[pairs[:, 2] == 0], pairs[pairs[:, 2] > 0]
    clusters, families = _chains(len(grey), upright_pairs), _chains(len(grey), pairs)
    templated = _lookalikes(clusters, labels) | _over_half_a_class(families, labels, MOST_TURNED)
    if templated.any():
        logger.warning(
            "%s look too much alike to be told from copies, so only the closest are kept together. "
            "If they are frames of a few videos, name each one's video in a table's `group` column.",
            count(int(templated.sum())),
        )
        clusters = _closest_only(grey, upright_pairs, labels, templated)
    return _united(grey, turned_pairs, clusters, families, np.isin(families, families[templated]))


def _chains(total: int, pairs: np.ndarray) -> np.ndarray:
    return components(total, pairs[:, 0], pairs[:, 1])


def _classmates(clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return for each image how many of its class its cluster holds."""
    _, cell, held = np.unique(clusters * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    return held[cell]


def _over_half_a_class(clusters: np.ndarray, labels: np.ndarray, few: int) -> np.ndarray:
    """Mark the images of clusters that hold over half of a class, and more than a `few` of its images."""
    held = _classmates(clusters, labels)
    return np.isin(clusters, clusters[(held > few) & (held > np.bincount(labels)[labels] / 2)])


def _lookalikes(clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the images of clusters that are over half of a class, or are large and mix classes."""
    sizes = np.bincount(clusters)[clusters]
    mixed = (sizes > 50) & ~np.isin(clusters, clusters[_classmates(clusters, labels) > 0.9 * sizes])
    return mixed | _over_half_a_class(clusters, labels, 5)


def _closest_only(grey: np.ndarray, pairs: np.ndarray, labels: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """Join chains of upright pairs, asking more of `suspect` images: they follow a template, as signs do."""
    clusters = _chains(len(grey), pairs)
    strengths = _strengths(grey, pairs, clusters, suspect)
    most = np.where(suspect, np.maximum(10, np.bincount(clusters)[clusters] // 20), np.inf)
    for threshold in STRICTER:
        kept = ~suspect[pairs[:, 0]] | (strengths > threshold)
        pairs, strengths = pairs[kept], strengths[kept]
        clusters = _chains(len(grey), pairs)
        suspect = _lookalikes(clusters, labels) | (np.bincount(clusters)[clusters] > most)
    return clusters


def _united(
    grey: np.ndarray, pairs: np.ndarray, upright: np.ndarray, families: np.ndarray, templated: np.ndarray
) -> np.ndarray:
    """Unite the upright clusters by turned pairs, whatever their labels: a class may mirror another.

    `families` are the chains of all pairs, before any was dropped. `templated` marks those that are already
    known to follow a template.
    """

    def unite(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        joined = _chains(upright.max() + 1, upright[pairs[:, :2]])
        return joined[upright], (np.bincount(joined)[joined] > MOST_TURNED)[upright]

    clusters, crowded = unite(pairs)
    if not (suspect := crowded | templated).any():
        return clusters
    strengths = _strengths(grey, pairs, families, suspect)
    for threshold in STRICTER:
        kept = ~suspect[pairs[:, 0]] | (strengths > threshold)
        pairs, strengths = pairs[kept], strengths[kept]
        clusters, suspect = unite(pairs)
    return clusters


def _strengths(grey: np.ndarray, pairs: np.ndarray, clusters: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """Return how well the textures of each suspect pair correlate, without what their cluster shares."""
    strengths, any_turned = np.ones(len(pairs)), pairs[:, 2].any()
    for cluster in np.unique(clusters[pairs[suspect[pairs[:, 0]], 0]]):
        own, members = clusters[pairs[:, 0]] == cluster, grey[clusters == cluster]
        templates = _turned_templates(members) if any_turned else members.mean(0, "f4", keepdims=True)
        strengths[own] = in_parts(partial(_beyond_template, grey, templates), pairs[own])
    return strengths


def _turned_templates(members: np.ndarray) -> np.ndarray:
    """Lay every member as the first one lies, and return their mean under each turn."""
    lying = in_parts(partial(_nearest_template, turns.all_turns(members[0])), members)
    return turns.all_turns(turns.each_turned(members, turns.UNDOING[lying]).mean(axis=0, dtype="f4"))


def _nearest_template(templates: np.ndarray, grey: np.ndarray) -> np.ndarray:
    return np.tensordot(grey.astype(np.float32), templates, axes=((1, 2), (1, 2))).argmax(axis=1)


def _beyond_template(grey: np.ndarray, templates: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    one, other = turns.laid_together(grey, pairs)
    template = templates[_nearest_template(templates, one)]
    return likeness.correlation(likeness.texture(one - template), likeness.texture(other - template))
