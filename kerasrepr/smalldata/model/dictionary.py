"""Convolution filters learned without labels, as a sparse dictionary of each layer's input patches."""

import itertools
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.utils.extmath import randomized_svd

from kerasrepr import progress
from kerasrepr.layers.base import Tensor
from kerasrepr.models import graph

PATCHES = 4096
COMPONENTS = 512
ROUNDS = 10


def sparse_codes(rows: np.ndarray, atoms: np.ndarray, sparsity: float, steps: int = 25) -> np.ndarray:
    """Minimise `|rows - codes @ atoms|^2 / 2 + sparsity * |codes|_1` over the codes, by FISTA."""
    gram = atoms @ atoms.T
    step = 1 / float(np.linalg.eigvalsh(gram)[-1])
    drive, feedback = step * (rows @ atoms.T), np.eye(len(gram), dtype=gram.dtype) - step * gram
    codes = ahead = np.zeros_like(drive)
    for count in range(steps):
        moved = ahead @ feedback + drive
        earlier, codes = codes, moved - np.clip(moved, -step * sparsity, step * sparsity)
        ahead = codes + count / (count + 3) * (codes - earlier)
    return codes


def learn_dictionary(rows: np.ndarray, count: int, sparsity: float, rng: np.random.Generator) -> np.ndarray:
    """Return `count` atoms of unit length, few of which add up to each row.

    scikit-learn solves the same problem one row at a time, which is too slow for hundreds of filters.
    """
    noise = _unit(rng.standard_normal((count, rows.shape[1]), "float32"))
    atoms = _unit(rows[rng.integers(len(rows), size=count)] + 0.1 * noise)
    for _ in range(ROUNDS):
        codes = sparse_codes(rows, atoms, sparsity)
        usage, wanted = codes.T @ codes, codes.T @ rows
        for at in np.flatnonzero(usage.diagonal() > 1e-6):  # each atom's exact best, given the others
            atoms[at] = _unit(wanted[at] - usage[at] @ atoms + usage[at, at] * atoms[at])
    return atoms


def learn_filters(
    model: keras.Model, chosen: list[layers.Conv2D], images: np.ndarray, sparsity: float, seed: int
) -> None:
    """Pass images through a model once, and fit each chosen layer to its input as they arrive there."""
    rng, done = np.random.default_rng([seed, 3]), itertools.count(1)

    def step(call: graph.Call, x: Tensor, *others: Any, **keywords: Any) -> Tensor:
        layer = call.layer
        if layer in chosen:
            _fit(layer, ops.convert_to_numpy(x), sparsity, rng)
        elif isinstance(layer, layers.BatchNormalization):
            layer.moving_mean.assign(ops.mean(x, (0, 1, 2)))
            layer.moving_variance.assign(ops.var(x, (0, 1, 2)))
        update(next(done), layer.name)
        return layer(x, *others)

    with progress.task("Learning filters", len(graph.calls(model))) as update:
        graph.replay(model, [ops.convert_to_tensor(images.astype("float32"))], step)


def _fit(layer: layers.Conv2D, inputs: np.ndarray, sparsity: float, rng: np.random.Generator) -> None:
    """Set a layer's filters to atoms, scaled and shifted so that their responses are standardised."""
    if layer.padding == "same":
        inputs = np.pad(inputs, [(0, 0), *((side // 2,) * 2 for side in layer.kernel_size), (0, 0)])
    windows = sliding_window_view(inputs, layer.kernel_size, axis=(1, 2))
    patches = windows[*rng.integers(windows.shape[:3], size=(PATCHES, 3)).T].transpose(0, 2, 3, 1)
    filters, biases = [], []
    for group in np.split(patches, layer.groups, axis=-1):
        rows = group.reshape(PATCHES, -1)
        mean = rows.mean(axis=0)
        rows = rows - mean
        whiten = _whitening(rows)
        atoms = learn_dictionary(rows @ whiten, layer.filters // layer.groups, sparsity, rng) @ whiten.T
        atoms = _unit(atoms)
        atoms /= float((rows @ atoms.T).std()) or 1.0
        filters.append(atoms)
        biases.append(-atoms @ mean)
    layer.kernel.assign(np.concatenate(filters).T.reshape(layer.kernel.shape))
    if layer.use_bias:
        layer.bias.assign(np.concatenate(biases))


def _whitening(rows: np.ndarray) -> np.ndarray:
    """Return the matrix that maps centred rows to their leading components, at a variance of about 1.

    Atoms of raw patches are all alike, and make worse filters than random ones.
    """
    _, values, axes = randomized_svd(rows, min(rows.shape[1], COMPONENTS), n_iter=2, random_state=0)
    variances = np.square(values) / len(rows)
    floored = variances + 0.1 * variances.mean() + 1e-12
    return np.asarray(axes.T / np.sqrt(floored * max(np.mean(variances / floored), 1e-6)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
