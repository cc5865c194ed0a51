import numpy as np
import pytest

from kerasrepr.data import ImageSet
from kerasrepr.models import ResNet20, model_info
from kerasrepr.transfer import Settings, networks

LABELS = (np.arange(200) % 10 < 2).astype(int)
GROUPS = np.arange(200) // 2
TRAIN = np.arange(200) < 150


@pytest.fixture(scope="module")
def model():
    return ResNet20(input_shape=(32, 32, 3), classes=2)


@pytest.mark.parametrize(("protocol", "sensitivity"), [("default", 1), ("paper", 0)])
def test_a_network_that_learns_the_rare_class_by_heart_is_calibrated_in_its_fold(
    protocol, sensitivity, model, monkeypatch
):
    taught = []

    def answer(model, images):
        """It ranks new images perfectly, but calls only those that it has seen."""
        rows = images.paths.astype(int)
        chance = np.where(LABELS[rows], np.where(np.isin(rows, taught), 0.99, 0.3), 0.02)
        return np.column_stack([1 - chance, chance])

    monkeypatch.setattr(networks.Network, "build", lambda *_: (model, ()))
    monkeypatch.setattr(networks, "fit", lambda _, images, *__, **___: taught.extend(map(int, images.paths)))
    monkeypatch.setattr(networks, "probabilities", answer)
    labels = np.where(TRAIN, LABELS, 1 - LABELS)  # the test fold's would mislead
    images = ImageSet.from_names("set", map(str, range(200)), list(map(str, labels)))
    logits = networks.Network(model_info(model), None, Settings(protocol=protocol)).logits(
        images, GROUPS, TRAIN
    )

    assert list(logits.argmax(axis=1)) == list(sensitivity * LABELS[~TRAIN])
    assert TRAIN[taught].all() and len(taught) == (120 if sensitivity else 150)
    assert np.isin(GROUPS, GROUPS[taught]).sum() == len(taught)
