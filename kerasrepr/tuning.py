"""Importing this loads Keras with TensorFlow set up for this processor.

The packages that run whole jobs import it first. The builders and layers do not: they change nothing.
"""

import warnings

from kerasrepr import _no_collection, onednn


def _load_keras() -> None:
    onednn.turn_on()
    import keras

    if keras.backend.backend() != "tensorflow":
        return
    import tensorflow as tf

    if onednn.has_slow_spots():
        tf.nn.convolution = onednn.with_detours(tf.nn.convolution)
    if onednn.is_overlooked() and not tf.config.list_physical_devices("GPU"):
        warnings.warn(
            "TensorFlow was loaded without oneDNN, which trains about twice as fast on this processor. "
            f"Set {onednn.SWITCH}=1 in the environment before importing TensorFlow or Keras.",
            stacklevel=1,
        )


with _no_collection():
    _load_keras()
