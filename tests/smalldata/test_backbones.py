"""The methods that look into a network, on a transformer and on someone's own model."""

import keras
import numpy as np
import pytest
from keras import layers

from kerasrepr import InputError, load_model, train
from kerasrepr.models import ViT, as_backbone, class_token, classifier_layer, stages
from kerasrepr.smalldata.model.trunk import stage_ends, tapped

QUICK = {"epochs": 1, "batch_size": 24, "precision": "float32"}


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    path = tmp_path_factory.mktemp("vit") / "vit.keras"
    ViT(input_shape=(32, 32, 3), classes=3, patch=16, width=8, depth=4, grid=2).save(path)
    return path


def test_a_transformer_is_tapped_at_its_stages_and_has_no_filters_for_ssf(vit, colours, tmp_path):
    model = load_model(vit)
    assert tapped(model, stage_ends(model)).output_shape == [(None, 2, 2, 8)] * 4
    with pytest.raises(InputError, match="Use a CNN"):
        train("vit", colours, tmp_path, weights=vit, method="ssf", probe=0, **QUICK)


def test_a_run_with_a_blend_of_its_stages_is_a_backbone(vit, colours, tmp_path):
    run = train("vit", colours, tmp_path, weights=vit, head="blend", **QUICK)
    backbone = as_backbone(run.folder)
    assert (len(stages(backbone)), class_token(backbone), classifier_layer(backbone)) == (
        4,
        "class_token",
        None,
    )
    kernels = (model.get_layer("patches").kernel for model in (backbone, load_model(run.folder)))
    np.testing.assert_array_equal(*kernels)


def test_data_fine_tuning_keeps_the_classifier_of_someones_own_model(colours, tmp_path):
    scores = layers.Dense(3, "softmax", bias_initializer="random_normal")
    model = keras.Sequential([keras.Input((32, 32, 3)), layers.Rescaling(1 / 255), layers.Conv2D(4, 3)])
    model.add(layers.GlobalAveragePooling2D())
    model.add(scores)
    named = as_backbone(model, class_names=["red", "green", "blue"])
    run = train(named, colours, tmp_path, method="data-fine-tuning", **QUICK)
    np.testing.assert_array_equal(classifier_layer(load_model(run.folder)).kernel, scores.kernel[:, ::-1])
