import sys

import cv2
import numpy as np
import pytest

UNDER_A_CAP = """
import resource, sys, psutil
from pathlib import Path
from kerasrepr.data.decode import decode
from kerasrepr.errors import InputError

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 100 * 2**20,) * 2)
for path in map(Path, sys.argv[1:]):
    try:
        decode(path.read_bytes(), path.name)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_large_images_under_a_memory_cap_are_not_called_damaged(python, tmp_path):
    for name, side in (("over.png", 11_000), ("under.png", 8_000)):
        cv2.imwrite(str(tmp_path / name), np.zeros((side, side), "uint8"), [cv2.IMWRITE_PNG_BILEVEL, 1])
    over, under = python(UNDER_A_CAP, tmp_path / "over.png", tmp_path / "under.png").splitlines()
    assert "over the limit of 120 megapixels" in over
    assert "does not fit in the memory" in under
