"""Dropout and other noise that differs between replicas."""

from typing import Any

import keras

from kerasrepr.layers.base import Tensor, on_tensorflow, serializable


def _own_seed(seed: Tensor) -> Tensor:
    import tensorflow as tf

    replica = tf.distribute.get_replica_context()
    return tf.random.fold_in(seed, replica.replica_id_in_sync_group) if replica else seed


class ReplicaSeeds(keras.random.SeedGenerator):
    """A generator whose seeds differ on each `tf.distribute` replica."""

    def next(self, *arguments: Any, **keywords: Any) -> Tensor:
        seed = super().next(*arguments, **keywords)
        return _own_seed(seed) if on_tensorflow() else seed


@serializable
class ReplicaDropout(keras.layers.Dropout):
    """Dropout whose mask differs on each `tf.distribute` replica; the stock layer repeats one mask."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not (training and self.rate > 0 and on_tensorflow()):
            return super().call(inputs, training=training)
        import tensorflow as tf

        seed = _own_seed(self.seed_generator.next())
        return tf.nn.experimental.stateless_dropout(inputs, self.rate, seed, noise_shape=self.noise_shape)
