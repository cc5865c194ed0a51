"""How the images of weights from outside the catalogue were prepared."""

import json
import logging
from pathlib import Path

from kerasrepr.errors import InputError
from kerasrepr.info import ResizeRule
from kerasrepr.weights.catalogue import Normalization

logger = logging.getLogger(__name__)


def preprocessing(path: Path, side: int) -> tuple[ResizeRule, Normalization]:
    """Return what the `config.json` that timm keeps beside a file says, and otherwise the usual."""
    config = path.with_name("config.json")
    try:
        stated = json.loads(config.read_bytes()).get("pretrained_cfg") if config.is_file() else None
        if stated:
            mean, std = (tuple(255 * float(value) for value in stated[key]) for key in ("mean", "std"))
            resize = max(int(side / stated.get("crop_pct", 1)), side)
            rule = ResizeRule((side, side), resize, stated.get("interpolation", "bicubic"))
            return rule, Normalization(mean, std)
    except (ValueError, TypeError, KeyError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{config} does not state a preprocessing as timm does ({error!r}).") from error
    logger.info("%s does not record its preprocessing; using ImageNet's mean and deviation.", path)
    return ResizeRule((side, side), side, "bicubic"), Normalization()
