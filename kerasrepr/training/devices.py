"""Which devices train."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import keras

from kerasrepr.data.parallel import cores
from kerasrepr.errors import InputError
from kerasrepr.layers.base import on_tensorflow
from kerasrepr.models.precision import gpus
from kerasrepr.training.cluster import Cluster, current_cluster


@dataclass(frozen=True)
class Devices:
    """The devices of a run, by names such as "gpu:0". Each worker of a cluster has as many."""

    names: tuple[str, ...]
    cluster: Cluster = field(default_factory=Cluster, compare=False)

    @property
    def replicas(self) -> int:
        return len(self.names) * self.cluster.workers

    @property
    def gpus(self) -> int:
        return sum(name.startswith("gpu") for name in self.names)

    @property
    def compiles(self) -> bool:
        """Whether to train through XLA, which on a CPU is slower than TensorFlow's own kernels."""
        return keras.backend.backend() == "jax" or (self.gpus == self.replicas == 1)

    def scope(self) -> AbstractContextManager[Any]:
        """Return the context in which to build and train a model."""
        if self.cluster.strategy:
            return self.cluster.strategy.scope()
        if len(self.names) > 1:
            return _mirrored(self.names).scope()
        return nullcontext() if self.names[0] == _available()[0] else keras.device(self.names[0])

    def __str__(self) -> str:
        own = f"{cores()} CPU cores" if self.names == ("cpu:0",) else ", ".join(self.names)
        return own if self.cluster.workers == 1 else f"{self.cluster.workers} workers with {own} each"


def join_devices(wanted: str | None) -> Devices:
    """Return this worker's devices in the cluster that `TF_CONFIG` describes, or else `choose_devices`."""
    cluster = current_cluster()
    if cluster.workers == 1:
        return choose_devices(wanted)
    if wanted is not None:
        raise InputError(
            "Under TF_CONFIG a worker takes every GPU it sees. Set CUDA_VISIBLE_DEVICES instead."
        )
    return Devices(choose_devices().names, cluster)


def choose_devices(wanted: str | Sequence[int | str] | None = None) -> Devices:
    """Return every GPU, or the CPU if there is none, or those in a list such as "0,2" or "cpu"."""
    available = _available()
    if wanted is None:
        names = [name for name in available if name.startswith("gpu")] or ["cpu:0"]
        return Devices(tuple(names if on_tensorflow() else names[:1]))
    names = []
    for part in wanted.split(",") if isinstance(wanted, str) else map(str, wanted):
        name = part.strip().lower()
        name = f"gpu:{name}" if name.isdigit() else name if ":" in name else f"{name}:0"
        if name not in available:
            raise InputError(f"There is no device {name}. This machine has: {', '.join(available)}.")
        names.append(name)
    if len(set(names)) > 1 and not on_tensorflow():
        raise InputError("Training on several devices needs KERAS_BACKEND=tensorflow.")
    return Devices(tuple(dict.fromkeys(names)))


@cache
def _available() -> tuple[str, ...]:
    cpus = 1
    if on_tensorflow():
        import tensorflow as tf

        for gpu in tf.config.get_visible_devices("GPU"):
            with suppress(RuntimeError, ValueError):  # the calling program has already set the GPUs up
                tf.config.experimental.set_memory_growth(gpu, True)
        cpus = len(
            tf.config.get_logical_device_configuration(tf.config.list_physical_devices("CPU")[0]) or [0]
        )
    return (*(f"gpu:{index}" for index in range(len(gpus()))), *(f"cpu:{index}" for index in range(cpus)))


@cache  # a second strategy over the same devices can crash TensorFlow
def _mirrored(names: tuple[str, ...]) -> Any:
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(list(names))
