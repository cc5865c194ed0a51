import tracemalloc

import cv2
import numpy as np

from kerasrepr.data import ImageSet
from kerasrepr.info import ResizeRule
from kerasrepr.training import Recipe
from kerasrepr.training.validation import Validation


def test_the_crops_of_long_strips_do_not_keep_the_strips(monkeypatch):
    monkeypatch.setattr("kerasrepr.data.parallel.cores", lambda: 1)
    strip = np.full((32, 2000, 3), 7, np.uint8)
    file = cv2.imencode(".png", strip)[1].tobytes()
    images = ImageSet.from_names("strips", ["strip.png"] * 200, ["a"] * 200, read=lambda path: file)
    tracemalloc.start()
    views = Validation(images, ResizeRule((28, 28), resize=32), Recipe()).views
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert views.shape == (200, 28, 28, 3) and (views == 7).all()
    assert peak < 60 * strip.nbytes
