from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import softmax

from kerasrepr.data import load_images
from kerasrepr.errors import InputError
from kerasrepr.evaluation import probabilities
from kerasrepr.inference import Predictor, runner
from kerasrepr.inference.views import views
from kerasrepr.layers import DynamicAttentionPooling
from kerasrepr.models import as_classifier, model_info, update_info


@pytest.fixture(scope="module")
def images(make_images, tmp_path_factory):
    return load_images(make_images(tmp_path_factory.mktemp("wide"), per_class=3, size=(16, 24)))


def little_vgg(logits):
    keras.utils.set_random_seed(0)
    stack = [keras.Input((14, 14, 3)), layers.Conv2D(4, 2, 2, activation="relu"), layers.Flatten()]
    inner = keras.Sequential(
        [*stack, layers.Dense(8, "relu"), layers.Dense(3, None if logits else "softmax")]
    )
    return as_classifier(inner, "abc", resize=16, std=(64,), logits=logits)


@pytest.mark.parametrize(("crops", "logits"), [("ten", True), ("144", False)])
def test_the_answer_is_the_mean_softmax_of_the_views(images, crops, logits):
    model = little_vgg(logits)
    outputs = [
        model(np.stack(views(images.image(at), model_info(model), crops))) for at in range(len(images))
    ]
    expected = (softmax(outputs, axis=-1) if logits else np.array(outputs)).mean(axis=1)
    np.testing.assert_allclose(probabilities(model, images, crops, "float32"), expected, atol=1e-5)


@pytest.mark.parametrize("crops", ["dense", "multiscale"])
def test_dense_testing_averages_the_class_scores_of_every_window(images, crops):
    scorer, expected = little_vgg(logits=True), []
    for view in views(images.image(0), model_info(scorer), crops):
        windows = np.lib.stride_tricks.sliding_window_view(view, (14, 14, 3))[::2, ::2]
        expected.append(softmax(np.mean(scorer(windows.reshape(-1, 14, 14, 3)), axis=0)))
    found = probabilities(little_vgg(logits=False), images.take([0]), crops, "float32")
    np.testing.assert_allclose(found[0], np.mean(expected, axis=0), atol=1e-5)


def test_dense_testing_refuses_a_dap_head(images):
    inner = keras.Sequential([keras.Input((14, 14, 3)), DynamicAttentionPooling(3)])
    with pytest.raises(InputError, match="Use ten or 144"):
        probabilities(as_classifier(inner, "abc", resize=16), images, "dense")


@pytest.mark.parametrize("count", [1, 4, 9])
def test_every_image_is_read_and_scored_once_in_order(images, by_colour, monkeypatch, count):
    monkeypatch.setattr(runner, "batch_size", lambda height, width: 4)
    reads, chosen = [], images.take(np.arange(count))
    counted = replace(chosen, read=lambda path: reads.append(path) or images.read(path))
    expected = softmax([chosen.image(at).mean(axis=(0, 1)) / 64 for at in range(count)], axis=1)
    np.testing.assert_allclose(probabilities(by_colour(), counted, precision="float32"), expected, atol=2e-3)
    assert sorted(reads) == sorted(chosen.paths)


def test_logits_are_not_passed_off_as_probabilities(images, by_colour):
    model = by_colour(logits=True)
    update_info(model, logits=False)
    with pytest.raises(InputError, match="logits=True"):
        probabilities(model, images)


def test_one_predictor_answers_alike_for_a_set_files_and_arrays(images, by_colour):
    predictor = Predictor(by_colour(), precision="float32")
    expected, arrays = predictor(images), [images.image(at) for at in range(len(images))]
    assert [predictor.class_names[at] for at in expected.argmax(axis=1)] == [
        images.class_names[label] for label in images.labels
    ]
    for given in (images.paths, arrays, np.stack(arrays), iter([images.paths[0], *arrays[1:]])):
        np.testing.assert_allclose(predictor(given), expected, atol=1e-6)
    for one in (images.paths[4], arrays[4]):
        np.testing.assert_allclose(predictor(one), expected[4:5], atol=1e-6)
    with pytest.raises(InputError, match="Multiply them by 255"):
        predictor([arrays[0] / 255])
    with pytest.raises(InputError, match="no images"):
        predictor([])
