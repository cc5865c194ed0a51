from dataclasses import replace

import keras
import numpy as np
import pytest

from kerasrepr.data import load_images
from kerasrepr.info import ResizeRule
from kerasrepr.models import LeNet5, model_info, update_info
from kerasrepr.training import loop
from kerasrepr.transfer import StudySettings, networks


@pytest.mark.parametrize(("protocol", "found"), [("default", 1), ("paper", 0)])
def test_a_fine_tuned_classifier_that_misses_the_rare_class_is_refitted_in_its_fold(
    protocol, found, colours, monkeypatch
):
    keras.utils.set_random_seed(0)
    model, taught = LeNet5(input_shape=(32, 32, 3), classes=2), []

    def run(stage, *_):
        taught.extend(stage.batches.pixels.images.paths[stage.batches.rows])
        stage.model.layers[-1].bias.assign([50.0, 0.0])
        return []

    monkeypatch.setattr(networks.NetworkMethod, "build", lambda *_: (model, ()))
    monkeypatch.setattr(loop, "run", run)
    images = load_images(colours, label_map={"blue": "common", "green": "common", "red": "rare"})
    rows, truth = np.arange(len(images)), images.labels
    train = rows % 3 > 0
    misleading = replace(images, labels=np.where(train, truth, 1 - truth))
    network = networks.NetworkMethod(model_info(model), "weights", StudySettings(protocol=protocol))

    assert list(network.logits(misleading, rows, train).argmax(axis=1)) == list(found * truth[~train])
    assert taught and set(taught) <= set(images.paths[train])


@pytest.mark.parametrize(("protocol", "resize"), [("default", 32), ("paper", 40)])
def test_the_networks_see_the_whole_image_except_in_the_chapters_protocol(
    protocol, resize, colours, monkeypatch
):
    model, seen = LeNet5(input_shape=(32, 32, 3), classes=3), []
    update_info(model, rule=ResizeRule((32, 32), 40))
    monkeypatch.setattr(networks.NetworkMethod, "build", lambda *_: (model, ()))
    monkeypatch.setattr(networks, "fit", lambda model, *_, **__: seen.append(model_info(model).rule))
    images = load_images(colours)
    rows = np.arange(len(images))
    networks.NetworkMethod(model_info(model), None, StudySettings(protocol=protocol)).logits(
        images, rows, rows % 2 > 0
    )
    assert seen == [model_info(model).rule] == [ResizeRule((32, 32), resize, squash=resize == 32)]
