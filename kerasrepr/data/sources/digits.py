"""The handwritten digits that scikit-learn ships."""

import cv2
import numpy as np

from kerasrepr.data.imageset import ImageSet


def digits() -> ImageSet:
    """Return 1,797 grey digits of 8x8 pixels (Alpaydin and Kaynak, UCI, 1998)."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    files = {
        f"digits/{index:04}.png": cv2.imencode(".png", np.round(image * 255 / 16).astype(np.uint8))[
            1
        ].tobytes()
        for index, image in enumerate(bunch.images)
    }
    names = list(map(str, bunch.target))
    return ImageSet.from_names("digits", files, names, mirror=False, read=files.__getitem__)
