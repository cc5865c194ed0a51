import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image
from sklearn.feature_selection import RFE
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from kerasrepr.data import load_images
from kerasrepr.errors import InputError
from kerasrepr.explanation import explain
from kerasrepr.explanation.channels import Channels
from kerasrepr.explanation.drawing import draw_similes
from kerasrepr.explanation.results import Example
from kerasrepr.explanation.similes import find_similes, rank_features
from kerasrepr.files import write_json
from kerasrepr.info import ModelInfo, ResizeRule
from kerasrepr.layers import ImageInput, MeanOverOrientations, MomentPooling, Orientations

LIKE = {0: ("red", "tomato"), 1: ("green", "frog"), 2: ("blue", "sky")}


def table(classes, columns=12):
    rng = np.random.default_rng(0)
    labels = np.arange(60) % classes
    return rng.normal(size=(60, columns)) + rng.normal(0, 0.6, (classes, columns))[labels], labels


def eliminated(features, target):
    return RFE(SVC(kernel="linear", tol=1e-5), n_features_to_select=1).fit(minmax_scale(features), target)


def test_one_at_a_time_is_recursive_feature_elimination():
    features, labels = table(2, 30)
    expected = eliminated(features, labels).ranking_.argsort()
    assert rank_features(features * np.arange(1, 31), labels, share=0).tolist() == expected.tolist()


def test_several_classes_take_turns():
    features, labels = table(3)
    rankings = [eliminated(features, labels == label).ranking_.argsort() for label in range(3)]
    expected = dict.fromkeys(column for turn in zip(*rankings, strict=True) for column in turn)
    assert rank_features(features, labels).tolist() == list(expected)


def test_the_percentage_mode_finds_planted_features_among_thousands():
    features, labels = np.random.default_rng(0).normal(size=(80, 3000)), np.arange(80) % 2
    features[:, [7, 2500]] += 4 * labels[:, None]
    features[:, :5] = 1
    order = rank_features(features, labels)
    assert set(order[:2]) == {7, 2500}
    assert set(order[-5:]) == set(range(5))
    assert sorted(order) == list(range(3000))


def colour_detectors(x):
    """Channels 0-2 answer to a strong red, green and blue. Channel 3 is dead."""
    detectors = layers.Conv2D(4, 1, activation="relu", name="stage")
    x = detectors(layers.AveragePooling2D(4)(x))
    detectors.set_weights([(3 * np.eye(3, 4) - [1, 1, 1, 0])[None, None], np.array([-0.5, -0.5, -0.5, -1])])
    return x


def start(names):
    images = keras.Input((32, 32, 3))
    return images, ImageInput(ModelInfo(ResizeRule((32, 32)), class_names=names), std=(255,))(images)


@pytest.fixture(scope="module")
def backbone():
    images, x = start(("frog", "sky", "tomato"))
    x = layers.Dense(4, name="units")(layers.GlobalAveragePooling2D()(colour_detectors(x)))
    model = keras.Model(images, layers.Dense(3, "softmax")(x))
    model.layers[-2].set_weights([np.eye(4), np.zeros(4)])
    model.layers[-1].set_weights([np.eye(4)[:, [1, 2, 0]], np.zeros(3)])
    return model


def similes_of(backbone, layer, folder, **options):
    images = load_images(folder)
    pixels = np.stack([images.image(index) for index in range(len(images))])
    features = np.asarray(keras.Model(backbone.input, backbone.get_layer(layer).output)(pixels))
    return find_similes(backbone, layer, features, images, count=3, **options)


@pytest.fixture(scope="module")
def similes(backbone, colours):
    return similes_of(backbone, "stage", colours, reference=load_images(colours))


def test_each_channel_is_tied_to_the_class_that_it_feeds_and_shown_with_what_excites_it(similes, tmp_path):
    assert {simile.channel: (simile.favours, simile.ties[0]) for simile in similes} == LIKE
    for simile in similes:
        assert {example.label for example in simile.examples + simile.references} == {simile.favours}
        colour = simile.preferred.mean(axis=(0, 1))
        assert colour[simile.channel] > 50 + np.delete(colour, simile.channel).max()
        cells = simile.examples[0].picture.reshape(8, 4, 8, 4, 3).mean(axis=(1, 3)) / 255
        expected = np.maximum(3 * cells[..., simile.channel] - cells.sum(axis=-1) - 0.5, 0)
        np.testing.assert_allclose(simile.examples[0].response, expected, atol=0.03)
    draw_similes(similes, tmp_path / "similes.svg")
    assert "tomato" in (tmp_path / "similes.svg").read_text()


def test_dense_units_and_a_result_without_patient_data(backbone, colours, tmp_path):
    found = similes_of(backbone, "units", colours, examples=0)
    assert {simile.channel: (simile.favours, simile.ties[0]) for simile in found} == LIKE
    assert all(simile.examples == () and simile.preferred is None for simile in found)
    draw_similes(found, tmp_path / "similes.png")


def test_reference_folders_named_by_synset_are_shown_in_words(backbone, colours):
    reference = replace(load_images(colours), class_names=("n01440764", "n01443537", "red"))
    found = Channels(backbone, "stage", [0, 1, 2]).strongest(reference, 1)
    assert [example.label for (example,) in found] == ["red", "goldfish", "tench"]


def test_a_patch_surrounds_the_peak_and_stays_inside_the_picture():
    picture, response = np.arange(80 * 160).reshape(80, 160), np.zeros((10, 20))
    response[0, 10] = 1
    np.testing.assert_array_equal(Example("", "", picture, response).patch(), picture[:40, 64:104])


def test_explain_shows_a_studys_similes_on_the_given_image(similes, colours, tmp_path, caplog):
    images, x = start(("blue", "green", "red"))
    x = MeanOverOrientations()(MomentPooling()(colour_detectors(Orientations()(x))))
    keras.Model(images, layers.Dense(3, "softmax")(x)).save(tmp_path / "model.keras")
    picture = np.zeros((32, 32, 3), "uint8")
    picture[:4, 8:12, 0] = 255
    Image.fromarray(picture).save(path := tmp_path / "spot.png")

    with caplog.at_level("INFO", "kerasrepr"):
        assert explain(tmp_path, path)[0].similes == ()
    assert "similes are left out" in caplog.text
    with pytest.raises(InputError, match="--reference"):
        explain(tmp_path, path, reference=colours)

    recorded = [simile.to_json() for simile in similes]
    write_json(tmp_path / "results.json", {"format_version": 1, "similes": recorded})
    (result,) = explain(tmp_path, path, tmp_path / "out", reference=colours)
    assert json.loads(json.dumps(result.to_json()))["similes"] == recorded
    red = next(simile for simile in result.similes if simile.channel == 0)
    assert np.argwhere(red.examples[0].response).tolist() == [[0, 2]]
    assert Image.open(result.figure).height > 1000


def test_similes_and_maps_work_on_jax_without_tensorflow(backbone, colours, tmp_path, python):
    backbone.save(tmp_path / "model.keras")
    script = """
import json, sys
sys.modules["tensorflow"] = None
import kerasrepr, numpy as np
from kerasrepr.explanation.similes import find_similes
model, images = kerasrepr.load_model(sys.argv[1]), kerasrepr.load_images(sys.argv[2])
similes = find_similes(model, "stage", np.eye(4)[2 - images.labels], images, count=3)
found = {int(s.preferred.mean(axis=(0, 1)).argmax()): (s.favours, s.ties[0]) for s in similes}
print(json.dumps([sorted(found.items()), kerasrepr.explain(model, sys.argv[3])[0].evidence.tolist()]))
"""
    path = colours / "red" / "0-0.png"
    found, evidence = json.loads(python(script, tmp_path, colours, path, KERAS_BACKEND="jax"))
    assert {channel: tuple(names) for channel, names in found} == LIKE
    np.testing.assert_allclose(evidence, explain(backbone, path)[0].evidence, atol=1e-4)
