"""The unlabelled images of `--target`."""

import numpy as np

from kerasrepr.data import ImageSet, find_images
from kerasrepr.data.audit import audit
from kerasrepr.data.cache import PixelCache
from kerasrepr.files import StrPath
from kerasrepr.info import ResizeRule


class Target:
    """Checked and decoded images whose labels, if the source has any, are thrown away.

    Attributes:
        name: The source.
        pixels: The images, all of one class.
        rows: Those of them to train on.
        fingerprint: Changes when an image does.
    """

    def __init__(
        self, source: StrPath | ImageSet, rule: ResizeRule, zoom: float, held_out: np.ndarray
    ) -> None:
        """`held_out` has the digests of the run's validation and test images, which must not train."""
        if isinstance(source, ImageSet):
            images = ImageSet.from_names(source.name, source.paths, [""] * len(source), read=source.read)
        else:
            paths = find_images([source])
            images = ImageSet.from_names(str(source), paths, [""] * len(paths))
        self.name, self.pixels = images.name, PixelCache(images, rule, zoom)
        found = audit(images)
        self.rows, self.fingerprint = np.flatnonzero(~np.isin(found.digests, held_out)), found.fingerprint
