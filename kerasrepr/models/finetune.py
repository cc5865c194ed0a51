"""A pretrained body under a new classifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras

from kerasrepr.errors import unknown
from kerasrepr.files import StrPath
from kerasrepr.models.pretrained import covers, open_weights
from kerasrepr.models.registry import get_architecture


def build_from(
    name: str,
    weights: StrPath,
    *,
    classes: int,
    head: str | None = None,
    image_size: int | tuple[int, int] | None = None,
    fresh: Sequence[str] = (),
    **options: Any,
) -> tuple[keras.Model, tuple[str, ...]]:
    """Return a model to fine-tune, and the names of its layers that start from random values.

    The classifier is always new, even if the number of classes is unchanged.

    Args:
        name: The architecture.
        weights: A tag, `architecture.tag`, a weights file, a `.keras` file or a run folder.
        classes: The number of outputs.
        head: By default the one that the weights were trained with.
        image_size: A side, or a height and width. By default the trained size. At another size the
            first dense layer of an AlexNet or VGG no longer fits, and is new as well.
        fresh: More layers to start afresh, such as "fc7", or "stage4" for all of that stage.
        **options: The family's own, such as `dropout`.
    """
    architecture = get_architecture(name)
    source = replace(open_weights(architecture.name, weights), new_top=True, fresh=tuple(fresh))
    sides = (image_size, image_size) if isinstance(image_size, int) else image_size or source.info.rule.crop
    model = architecture(
        weights=source, input_shape=(*sides, source.channels), classes=classes, head=head, **options
    )
    weighted = [layer for layer in model.layers if layer.weights]
    for wanted in fresh:
        if not any(covers(wanted, layer) for layer in weighted):
            raise unknown("layer", wanted, (layer.name for layer in weighted))
    return model, tuple(layer.name for layer in weighted if source.is_new(layer))
