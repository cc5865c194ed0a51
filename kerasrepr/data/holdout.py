"""Which clusters of training images are held out for validation."""

import numpy as np
from scipy import sparse

HOLDOUT = 0.1


def hold_out(labels: np.ndarray, clusters: np.ndarray, draws: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Hold out the low draws, then see that each class is on both sides if it can be.

    Args:
        labels, clusters: A number for each image.
        draws: A number in [0, 1) for each image, the same throughout a cluster.
        wanted: Marks the images of the classes that need held-out images.
    """
    held = (draws < HOLDOUT) & np.isin(clusters, clusters[wanted])
    _, labels, totals = np.unique(labels, return_inverse=True, return_counts=True)

    def counts(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(labels[chosen], minlength=len(totals))

    for label in np.flatnonzero(counts(held) == totals):
        rows = np.flatnonzero(labels == label)
        if held[rows].all():
            held[clusters == clusters[rows[draws[rows].argmax()]]] = False
    needed = counts(wanted) > 0
    blocked = False
    for label in np.flatnonzero(needed & (counts(held) == 0)):
        rows = np.flatnonzero(labels == label)
        if held[rows].any():
            continue
        choices = dict.fromkeys(clusters[rows[draws[rows].argsort()]])
        for cluster in choices:
            if counts(~(trial := held | (clusters == cluster))).all():
                held = trial
                break
        else:
            blocked |= len(choices) > 1
    return _rearranged(labels, clusters, held, needed) if blocked else held


def _rearranged(labels: np.ndarray, clusters: np.ndarray, held: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Move the fewest clusters that leave every class in training and the most needed ones held out too.

    When a patient has images of several classes, holding out one class may take another's last training
    images, unless other patients change sides. That is an integer program, with a variable for each cluster
    (it is held out) and one for each class (it has held-out images).
    """
    from scipy.optimize import LinearConstraint, milp

    _, leaders, clusters = np.unique(clusters, return_index=True, return_inverse=True)
    members = (sparse.csr_array((np.ones(len(labels)), (labels, clusters))) > 0).astype(float)
    classes, total = members.shape
    held_of_class = sparse.hstack([members, sparse.csr_array((classes, classes))])
    held_unless_lacking = sparse.hstack([members, -sparse.identity(classes)])
    solution = milp(
        np.concatenate([np.where(held[leaders], -1, 1), needed * -(total + 1)]),
        constraints=[
            LinearConstraint(held_of_class, ub=members.sum(axis=1) - 1),
            LinearConstraint(held_unless_lacking, lb=0),
        ],
        integrality=1,
        bounds=(0, 1),
        options={"mip_rel_gap": 0, "node_limit": 1000},
    )
    return held if solution.x is None else solution.x[clusters] > 0.5
