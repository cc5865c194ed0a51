import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def put(tmp_path):
    """Write noisy pictures, or with `mask` white squares on black, and return the folder."""

    def write(*names, mask=False):
        for name in names:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            pixels = rng.integers(0, 256, (32, 32, 3), "uint8")
            if mask:
                pixels[:] = 0
                pixels[rng.integers(4, 12) : 24, 6 : rng.integers(20, 30)] = 255
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / name, None if "." in name else "png")
        return tmp_path

    return write


@pytest.fixture
def table(tmp_path):
    """Write lines to a file, and return it."""

    def write(*lines, name="labels.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / name

    return write
