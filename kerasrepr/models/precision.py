"""Choosing the arithmetic for this hardware, and applying it to a model."""

import keras

from kerasrepr import onednn
from kerasrepr.errors import unknown
from kerasrepr.layers.multihead import all_layers

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


def gpus() -> list[str]:
    """Return the GPUs that Keras's backend may use."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return [device.name for device in tf.config.get_visible_devices("GPU")]
    if keras.backend.backend() == "jax":
        import jax

        return [str(device) for device in jax.local_devices() if device.platform == "gpu"]
    return []


def choose_precision(precision: str = "auto", gpu: bool = True) -> str:
    """Resolve "auto" to the fastest native precision of the GPUs, or of the CPU if they go unused."""
    if precision in POLICIES:
        return precision
    if precision != "auto":
        raise unknown("precision", precision, ["auto", *POLICIES])
    if gpu and gpus():
        generation = _compute_capability()
        return "bfloat16" if generation >= 8 else "float16" if generation >= 7 else "float32"
    return "bfloat16" if onednn.computes_bfloat16() and keras.backend.backend() == "tensorflow" else "float32"


def _compute_capability() -> float:
    if keras.backend.backend() == "jax":
        import jax

        return float(getattr(jax.local_devices()[0], "compute_capability", "").partition(".")[0] or 0)
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return float(min(device.get("compute_capability", (0,))[0] for device in details))


def set_precision(model: keras.Model, precision: str) -> None:
    """Make a model compute in `precision`, in place. Its weights stay float32.

    So does the arithmetic of the classifier (a model's last layer with weights, and all that follows),
    of any layer whose class sets `keep_float32`, and of someone's own code, which may assume float32.
    """
    for layer, chosen in layer_precisions(model, precision).items():
        layer.dtype_policy = POLICIES[chosen]


def is_foreign(layer: keras.Layer) -> bool:
    """Return whether a layer runs someone's own code."""
    package = type(layer).__module__.partition(".")[0]
    return package not in ("keras", "kerasrepr") or isinstance(layer, keras.layers.Lambda)


def layer_precisions(model: keras.Model, precision: str) -> dict[keras.Layer, str]:
    """Return the precision that `set_precision` gives each layer."""
    layers, chosen = list(all_layers(model)), {}
    classifies = len(model.outputs) == 1 and len(model.outputs[0].shape) == 2
    weighted = [index for index, layer in enumerate(layers) if layer.weights]
    stop = weighted[-1] if classifies and weighted else len(layers)
    for index, layer in enumerate(layers):
        softmax = getattr(layer, "activation", None) is keras.activations.softmax
        exact = index >= stop or softmax or is_foreign(layer) or getattr(layer, "keep_float32", False)
        chosen[layer] = "float32" if exact else precision
    return chosen
