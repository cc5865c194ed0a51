"""What the metric losses share. Each compares the rows of one replica's batch with one another."""

import inspect
from typing import Any

import keras
from keras import ops

from kerasrepr.layers.base import Tensor

FAR = 1e9
"""Stands for infinity in a mask, where the real thing would make gradients NaN."""


class MetricLoss(keras.losses.Loss):
    """A loss of embeddings, for `compile`. Labels are integers or one-hot rows.

    A subclass writes `shares`, and keeps each argument of its constructor in an attribute of that name.
    """

    def call(self, labels: Tensor, embeddings: Tensor) -> Tensor:
        one_hot = len(labels.shape) == 2 and labels.shape[1] != 1
        labels = ops.argmax(labels, axis=1) if one_hot else ops.reshape(labels, (-1,))
        shares = self.shares(embeddings, ops.equal(labels[:, None], labels[None]))
        return shares * ops.cast(
            ops.shape(shares)[0], shares.dtype
        )  # Keras takes the mean, over all replicas

    def shares(self, embeddings: Tensor, same: Tensor) -> Tensor:
        """Return each row's part of the loss, given (rows, rows) of whether two rows are of one class."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        own = inspect.signature(type(self).__init__).parameters.keys() & vars(self).keys()
        return {**super().get_config(), **{name: getattr(self, name) for name in sorted(own)}}


def squared_distances(rows: Tensor, columns: Tensor) -> Tensor:
    lengths = ops.sum(ops.square(rows), axis=1)[:, None] + ops.sum(ops.square(columns), axis=1)
    return ops.relu(lengths - 2 * ops.matmul(rows, ops.transpose(columns)))


def count(mask: Tensor, axis: int | None = None) -> Tensor:
    return ops.sum(ops.cast(mask, "float32"), axis=axis)


def earlier(same: Tensor) -> Tensor:
    """Return, for each row, the rows of its class that come before it."""
    row = ops.cumsum(ops.ones_like(count(same, axis=1)))
    return same & (row[None] < row[:, None])


def positives(same: Tensor) -> Tensor:
    """Return, for each row, the other rows of its class."""
    before = earlier(same)
    return before | ops.transpose(before)


def places(same: Tensor) -> Tensor:
    """Return each row's place in its class, from 0."""
    return count(earlier(same), axis=1)


def means(embeddings: Tensor, members: Tensor) -> Tensor:
    """Return, for each row of the mask, the mean of the embeddings that it marks."""
    return ops.matmul(ops.cast(members, "float32"), embeddings) / ops.maximum(count(members, 1), 1)[:, None]


def shares_of_mean(terms: Tensor, counted: Tensor) -> Tensor:
    """Return each row's part of the mean of the counted terms. If none counts, all are zero."""
    kept = ops.where(counted, terms, 0.0)
    return (kept if len(kept.shape) == 1 else ops.sum(kept, axis=1)) / ops.maximum(count(counted), 1)
