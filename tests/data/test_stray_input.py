import shutil

import numpy as np
import pytest

from kerasrepr.data import load_images
from kerasrepr.data.loading import load_with_any_labels
from kerasrepr.errors import InputError


def test_an_image_beside_the_class_folders_does_not_cost_the_labels(colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    shutil.copy(data / "red" / "0-0.png", data / "preview.png")
    assert load_with_any_labels(data).class_names == ("blue", "green", "red")


def test_class_names_name_booleans_and_are_never_ignored():
    images, names = np.random.default_rng(0).integers(0, 255, (4, 8, 8, 3), np.uint8), ["benign", "malignant"]
    named = load_images((images, np.array([True, False, False, True])), class_names=names)
    assert [named.class_names[label] for label in named.labels] == [names[at] for at in (1, 0, 0, 1)]
    with pytest.raises(InputError, match="such as '-1'"):
        load_images((images, np.array([-1, 1, 1, -1])), class_names=names)
