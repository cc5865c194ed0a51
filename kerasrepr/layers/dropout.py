"""Dropout that differs between replicas."""

import keras

from kerasrepr.layers.base import Tensor, on_tensorflow, serializable


@serializable
class ReplicaDropout(keras.layers.Dropout):
    """Dropout whose mask differs on each `tf.distribute` replica; the stock layer repeats one mask."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not (training and self.rate > 0 and on_tensorflow()):
            return super().call(inputs, training=training)
        import tensorflow as tf

        seed = self.seed_generator.next()
        if replica := tf.distribute.get_replica_context():
            seed = tf.random.fold_in(seed, replica.replica_id_in_sync_group)
        return tf.nn.experimental.stateless_dropout(inputs, self.rate, seed, noise_shape=self.noise_shape)
