"""Several processes that train one model, as `TF_CONFIG` describes them."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import keras

from kerasrepr.errors import InputError
from kerasrepr.layers.base import on_tensorflow


class Cluster:
    """A process that trains alone."""

    workers, index = 1, 0
    strategy: Any = None

    def share(self, rows: int) -> slice:
        """Return this worker's rows of a batch."""
        return slice(rows * self.index // self.workers, rows * (self.index + 1) // self.workers)

    def largest(self, values: Sequence[float]) -> list[float]:
        """Return the largest of each value over the workers, which must all call this together."""
        return list(values)

    def require_same(self, value: Any, what: str) -> None:
        """Wait for every worker, and refuse to go on unless they all hold the same value."""
        code = zlib.crc32(json.dumps(value).encode())
        if self.largest([code, -code]) != [code, -code]:
            raise InputError(
                f"The workers have different {what}. Start each with the same command and data, and with "
                "--out on a file system that they share."
            )

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Turn the loss of another worker into a plain message."""
        yield


class Workers(Cluster):
    """One of several processes under `MultiWorkerMirroredStrategy`. Number 0 is the chief."""

    def __init__(self, workers: int, index: int) -> None:
        import tensorflow as tf

        self.workers, self.index = workers, index
        try:
            self.strategy = strategy = tf.distribute.MultiWorkerMirroredStrategy()
        except RuntimeError as error:
            raise InputError(
                "With TF_CONFIG set, call `train` before any other use of TensorFlow."
            ) from error

        def gather(values: Any) -> Any:
            return tf.reduce_max(tf.distribute.get_replica_context().all_gather(values[None], 0), 0)

        self._gather = tf.function(lambda values: strategy.run(gather, (values,)), autograph=False)

    def largest(self, values: Sequence[float]) -> list[float]:
        found = self._gather(keras.ops.convert_to_tensor(list(map(float, values)), "float64"))
        return list(self.strategy.experimental_local_results(found)[0].numpy().tolist())

    @contextmanager
    def connected(self) -> Iterator[None]:
        from tensorflow import errors

        try:
            yield
        except (errors.UnavailableError, errors.AbortedError, errors.CancelledError) as error:
            raise InputError("Another worker stopped. Start them all again with --resume.") from error

    def fit(
        self, model: keras.Model, data: keras.utils.PyDataset, callback: keras.callbacks.Callback
    ) -> None:
        """Stand in for `model.fit`, which fails under this strategy. `data` holds this worker's shares."""
        import tensorflow as tf

        from kerasrepr.data.parallel import threaded_map

        strategy = self.strategy
        local = strategy.num_replicas_in_sync // self.workers

        def replica_step(batch: Any) -> None:
            replica = tf.distribute.get_replica_context().replica_id_in_sync_group % local
            model.train_step(
                keras.tree.map_structure(lambda x: tf.gather(tf.split(x, local), replica), batch)
            )

        step = tf.function(lambda batch: strategy.run(replica_step, (batch,)), autograph=False)
        callback.set_model(model)
        for number, batch in enumerate(threaded_map(data.__getitem__, range(len(data)))):
            if not number:
                model._symbolic_build(data_batch=batch)  # creates the metrics outside the step
            callback.on_train_batch_begin(number)
            step(batch)
            callback.done += 1  # in case the next batch cannot be made
        callback.on_epoch_end(0)


def configured_worker() -> tuple[int, int] | None:
    """Return the number of workers in `TF_CONFIG` and this one's place among them, if there are several."""
    text = os.environ.get("TF_CONFIG")
    try:
        config = json.loads(text or "{}")
        jobs = config.get("cluster", {})
        members = [(job, index) for job in ("chief", "worker") for index in range(len(jobs.get(job, ())))]
        if len(members) < 2:
            return None
        return len(members), members.index((config["task"]["type"], int(config["task"]["index"])))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            'TF_CONFIG must be JSON such as {"cluster": {"worker": ["a:2222", "b:2222"]}, '
            '"task": {"type": "worker", "index": 0}}, whose task is one of its workers.'
        ) from error


@cache
def current_cluster() -> Cluster:
    """Join the cluster in `TF_CONFIG`, if there is one. This waits until all of its workers have started."""
    if not (worker := configured_worker()):
        return Cluster()
    if not on_tensorflow():
        raise InputError("Training on several machines needs KERAS_BACKEND=tensorflow. Or unset TF_CONFIG.")
    return Workers(*worker)
