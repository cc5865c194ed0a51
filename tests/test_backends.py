"""The same images give the same numbers under JAX as under TensorFlow, over several batches."""

import json

import numpy as np
import pytest
from PIL import Image

SCRIPT = """
import csv, json, sys
import keras, numpy as np
import kerasrepr
from kerasrepr.models import LeNet5, model_info, stages
from kerasrepr.probing.model import stage_outputs

def draw(self, shape, dtype=None):  # each backend has random numbers of its own
    return np.random.default_rng(0).normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype("float32")

keras.initializers.VarianceScaling.__call__ = keras.initializers.RandomNormal.__call__ = draw
data, test, out = sys.argv[1:]
backbone = LeNet5(input_shape=(32, 32, 3), classes=3)
kerasrepr.study(data, f"{out}/study", backbone=backbone, methods="auto", folds=2, repeats=1, anonymous=True)
with open(f"{out}/study/predictions.csv", encoding="utf-8-sig") as file:
    study = [float(row["p_b"]) for row in csv.DictReader(file) if row["method"] == "auto"]
images, outputs = stage_outputs(backbone, model_info(backbone), turns=True)
turned = keras.Model(images, outputs[-1])
features = kerasrepr.features(turned, test, stages(backbone)[0], precision="float32")
options = {"seeds": 2, "epochs": 2, "batch_size": 16, "precision": "float32", "muon_rate": 0}
compared = kerasrepr.compare("lenet5", data, f"{out}/compare", test=test, **options).rows[0].scores
print(json.dumps({"study": study, "features": features.values.mean((1, 2)).tolist(), "compare": compared}))
"""


def write_stripes(folder, count, seed):
    """Class b has faint stripes, in any direction, so that turns help and no score is perfect."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        stripes = np.rot90(np.tile(np.sin(np.arange(32) + rng.uniform(0, 6)), (32, 1)), rng.integers(4))
        pixels = rng.normal(100, 25, (32, 32)) + rng.normal(0, 15) + index % 2 * (20 + 15 * stripes)
        (folder / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(folder / "ab"[index % 2] / f"{index}.png")
    return folder


def test_study_compare_and_features_agree(python, tmp_path):
    sources = write_stripes(tmp_path / "data", 70, 0), write_stripes(tmp_path / "test", 270, 1)
    ours, theirs = (
        json.loads(python(SCRIPT, *sources, tmp_path / name, KERAS_BACKEND=name, KERASREPR_CACHE="off"))
        for name in ("tensorflow", "jax")
    )
    assert len(ours["study"]) == 70 and len(ours["features"]) == 270
    np.testing.assert_allclose(ours["study"], theirs["study"], atol=2e-3)
    np.testing.assert_allclose(ours["features"], theirs["features"], atol=1e-4)
    assert all(0.55 < score < 1 for score in ours["compare"])
    assert ours["compare"] == pytest.approx(theirs["compare"], abs=1 / 270)
