import json

import numpy as np
import pytest

from kerasrepr import load_images, load_model
from kerasrepr.models import model_info

CLASSES = ("absent", "blue", "green", "red")


@pytest.fixture
def prepared(colours, tmp_path, monkeypatch):
    """A real TFDS set, whose first class has a test image and no training image."""
    import tensorflow_datasets as tfds

    images = load_images(colours)
    examples = [{"image": images.image(i), "label": label + 1} for i, label in enumerate(images.labels)]
    stranger = {"image": np.zeros((32, 32, 3), "uint8"), "label": 0}
    splits = {"train": examples[1::2], "test": [*examples[::6], stranger]}

    class Tints(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=CLASSES)}
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, downloads):
            return {split: self._generate_examples(split) for split in splits}

        def _generate_examples(self, split):
            yield from enumerate(splits[split])

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        Tints(data_dir=tmp_path).download_and_prepare()
    return "tfds:tints"


def test_a_prepared_set_trains_though_a_class_has_no_training_image(cli, prepared, tmp_path):
    command = ["train", "lenet5", "--data", prepared, "--out", tmp_path / "run"]
    command += ["--balance", "--per-class", 6, "--epochs", 12]
    result = cli(*command)
    assert result.exit_code == 0, result.stderr
    assert "The training split has no image of 'absent'" in result.stderr
    assert model_info(load_model(tmp_path / "run")).class_names == CLASSES

    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["data"]["images"]["train"] == 18
    assert record["results"]["test"]["recall"] == {"absent": 0, "blue": 1, "green": 1, "red": 1}
