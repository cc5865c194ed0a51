import json
import os
import shutil
from pathlib import Path

import keras
import pytest
from PIL import Image

from kerasrepr.info import ModelInfo, ResizeRule
from kerasrepr.layers import Classifier, DynamicAttentionPooling, ImageInput

NAMES = ("$\\frac{", "[bold]<b>", "=1+1")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    images = keras.Input((16, 16, 3))
    x = ImageInput(ModelInfo(ResizeRule((16, 16)), class_names=NAMES), std=(255,))(images)
    path = tmp_path_factory.mktemp("dap") / "model.keras"
    Classifier(images, DynamicAttentionPooling(3)(keras.layers.Conv2D(4, 2, 2)(x))).save(path)
    return path


def test_equal_file_names_get_their_own_pictures_across_calls(cli, model, colours, tmp_path):
    red, green, blue = (colours / name / "0-0.png" for name in ("red", "green", "blue"))
    answers = json.loads(cli("explain", model, red, green, "--out", tmp_path, "--json").stdout)
    assert [answer["path"] for answer in answers] == [str(red), str(green)]
    assert all(len(answer["votes"]) == 4 and Image.open(answer["figure"]).width > 500 for answer in answers)
    assert "[bold]<b>" in cli("explain", model, blue, "--out", tmp_path, "--class", NAMES[1]).stdout
    assert len(list(tmp_path.glob("0-0-*.png"))) == 3


def test_pictures_in_the_input_folder_replace_nothing_and_are_not_explained(cli, model, colours, tmp_path):
    original = colours / "red" / "0-0.png"
    copy = Path(shutil.copy(original, tmp_path))
    for label in NAMES[:2]:
        assert cli("explain", model, tmp_path, "--out", tmp_path, "--class", label).exit_code == 0
    assert len(list(tmp_path.iterdir())) == 3
    assert copy.read_bytes() == original.read_bytes()


def test_an_unreadable_file_is_named_and_the_others_are_drawn(cli, model, colours, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("not an image")
    latin = shutil.copy(colours / "red" / "0-0.png", tmp_path / os.fsdecode(b"caf\xe9 $x$.png"))
    result = cli("explain", model, broken, latin, "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert "broken.jpg" in result.stderr
    assert len(list((tmp_path / "out").iterdir())) == 1
