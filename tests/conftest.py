import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

COLOURS = {"blue": (60, 60, 190), "green": (60, 190, 60), "red": (190, 60, 60)}


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["KERASREPR_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def make_images():
    """Write class folders of distinct noisy pictures, each class tinted by its name."""

    def make(folder, per_class=12, size=(32, 32), seed=0, suffix=".png"):
        rng = np.random.default_rng(seed)
        for name, colour in COLOURS.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            for index in range(per_class):
                pixels = np.clip(rng.normal(colour, 40, (*size, 3)), 0, 255).astype("uint8")
                Image.fromarray(pixels).save(folder / name / f"{seed}-{index}{suffix}")
        return folder

    return make


@pytest.fixture(scope="session")
def colours(make_images, tmp_path_factory):
    """A shared, read-only folder of three classes."""
    return make_images(tmp_path_factory.mktemp("colours"), per_class=24)


@pytest.fixture(scope="session")
def cli():
    """Run the program in this process, and return Click's result."""
    from click.testing import CliRunner

    from kerasrepr_apps.cli import main

    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def python():
    """Run a script in a new process, and return what it printed."""

    def run(script, *arguments, **environment):
        command = [sys.executable, "-c", script, *map(str, arguments)]
        done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    return run


@pytest.fixture(scope="session")
def by_colour():
    """Build a model that names the strongest of the channels given: 0 is red, 1 green and 2 blue."""
    import keras

    from kerasrepr.info import ModelInfo, ResizeRule
    from kerasrepr.layers import ImageInput

    def build(names=("red", "green", "blue"), channels=(0, 1, 2), **info):
        images = keras.Input((8, 8, 3))
        x = ImageInput(ModelInfo(ResizeRule((8, 8)), class_names=tuple(names), **info), std=(64,))(images)
        dense = keras.layers.Dense(len(names), None if info.get("logits") else "softmax")
        model = keras.Model(images, dense(keras.layers.GlobalAveragePooling2D(name="mean")(x)))
        dense.kernel.assign(np.eye(3)[:, list(channels)])
        return model

    return build
