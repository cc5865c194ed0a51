"""The commands that use a finished model: evaluate, predict, features and export."""

import json
import shutil

import keras
import numpy as np
import pytest

from kerasrepr.models import as_classifier


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    dense = keras.layers.Dense(3, "softmax", kernel_initializer="identity")
    inner = keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.GlobalAveragePooling2D(name="mean"), dense]
    )
    path = tmp_path_factory.mktemp("model") / "it's mine.keras"
    as_classifier(inner, ["red", "green", "blue"], std=(64,)).save(path)
    return path


def test_evaluate_prints_one_object_or_a_list(cli, model, colours):
    one = json.loads(cli("evaluate", model, "--data", colours, "--crops", "ten", "--json").stdout)
    assert one.items() >= {"images": 72, "crops": "ten", "top1": 1, "top5": 1, "split": "all"}.items()
    several = json.loads(cli("evaluate", model, model, "--data", colours, "--ensemble", "--json").stdout)
    assert [result["model"] for result in several] == [str(model), str(model), "ensemble"]


def test_evaluate_states_the_split_the_protocol_and_the_difference(cli, model, colours):
    printed = cli("evaluate", model, model, "--data", colours).stdout
    for text in ("72 images: all of", "100.00% (94.9-100.0)", "the whole image at 8x8", "+0.00 points"):
        assert text in printed


def test_predict_answers_for_the_readable_files_and_names_the_rest(cli, model, colours, tmp_path):
    shutil.copy(colours / "green" / "0-0.png", tmp_path / "leaf.png")
    (tmp_path / "broken.jpg").write_bytes(b"")

    result = cli("predict", model, tmp_path, "--top", 2, "--json")

    broken, leaf = json.loads(result.stdout)
    assert (result.exit_code, broken["predictions"]) == (1, [])
    assert "broken.jpg is empty" in result.stderr
    assert list(leaf) == ["path", "predictions"] and len(leaf["predictions"]) == 2
    assert leaf["predictions"][0] == {
        "label": "green",
        "index": 1,
        "probability": pytest.approx(0.79, abs=0.05),
    }
    assert "leaf.png: green 7" in cli("predict", model, tmp_path / "leaf.png").stdout


def test_features_writes_a_file(cli, model, colours, tmp_path):
    assert not cli(
        "features", model, "--data", colours, "--layer", "mean", "--out", tmp_path / "f.npz"
    ).exit_code
    assert np.load(tmp_path / "f.npz")["features"].shape == (72, 3)


def test_export_goes_to_saved_models_and_says_how_to_serve(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = cli("export", model).stdout
    assert (tmp_path / "saved_models" / "it's mine" / "1" / "saved_model.pb").is_file()
    assert "tensorflow_model_server" in printed and "/v1/models/it_s_mine:predict" in printed
