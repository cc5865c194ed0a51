"""What a blend reads of one backbone: its stages pooled over space, and a transformer's class tokens."""

import re
from collections.abc import Mapping

import keras
from keras import layers

from kerasrepr.layers import MomentPooling, PatchPooling
from kerasrepr.layers.base import Tensor
from kerasrepr.models import class_token, stages

_BLOCK = re.compile(r"stage\d_block\d+")


def token_blocks(backbone: keras.Model) -> list[str]:
    """Return the names of a Vision Transformer's blocks, earliest first. Other networks have none."""
    blocks = (layer for layer in backbone.layers if _BLOCK.fullmatch(layer.name))
    return [block.name for block in blocks if len(block.output.shape) == 3]


def tapped(backbone: keras.Model) -> list[str]:
    """Return the names of the layers that `pooled` takes, the stages first."""
    return [*stages(backbone), *token_blocks(backbone)[:-1], *filter(None, [class_token(backbone)])]


def pooled(backbone: keras.Model, outputs: Mapping[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    """Return a vector for each layer of the blend. That of a map starts with its channels' means.

    Args:
        outputs: Of the `tapped` layers, by name.
        prefix: Starts the name of each new Keras layer.
    """
    blocks, parts = token_blocks(backbone), {}
    for index, stage in enumerate(stages(backbone), 1):
        x, name = outputs[stage], f"{prefix}moments{index}"
        if blocks:  # a few patches grow many times as large as the rest, and would decide every statistic
            x = layers.LayerNormalization(epsilon=1e-6, center=False, scale=False, name=f"{name}_norm")(x)
        parts[stage] = (PatchPooling if blocks else MomentPooling)(name=name)(x) if x.ndim == 4 else x
    if blocks:
        firsts = [
            layers.Cropping1D((0, outputs[block].shape[1] - 1), name=f"{prefix}{block}_first")(outputs[block])
            for block in blocks[:-1]
        ]
        joined = layers.Concatenate(name=f"{prefix}block_firsts")(firsts)
        parts["block_tokens"] = layers.Flatten(name=f"{prefix}block_tokens")(joined)
    if token := class_token(backbone):
        parts[token] = outputs[token]
    return parts
