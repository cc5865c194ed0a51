import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from kerasrepr.data.decode import decode
from kerasrepr.errors import InputError

END = b"\xff\xd9"
PHOTO = cv2.blur(np.random.default_rng(0).integers(0, 256, (120, 150, 3), "uint8"), (2, 2))
SEQUENTIAL = [{}, {"optimize": True}, {"restart_marker_rows": 1}, {"quality": 98, "subsampling": 0}]


def encoded(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "jpeg", **options)
    return file.getvalue()


def assert_refused(data):
    with pytest.raises(InputError, match=r"half\.jpg is damaged"):
        decode(data, "half.jpg")


@pytest.mark.parametrize("options", SEQUENTIAL)
@given(share=st.floats(0.2, 0.9))
def test_a_lost_part_is_noticed_whatever_stands_in_for_it(options, share):
    whole = encoded(PHOTO, **options)
    start = whole[: int(len(whole) * share)]
    assert_refused(start + END)
    assert_refused(start.ljust(len(whole), b"\0"))
    assert_refused(start.ljust(len(whole) - 2, b"\0") + END)
    assert_refused(start[:-512] + bytes(512) + whole[len(start) :])


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5])
def test_a_progressive_file_without_its_later_scans_is_refused(share):
    whole = encoded(PHOTO, progressive=True)
    start = whole[: int(len(whole) * share)]
    assert_refused(start + END)
    assert_refused(start.ljust(len(whole), b"\0"))


@pytest.mark.parametrize("options", [*SEQUENTIAL, {"progressive": True}])
@pytest.mark.parametrize("pixels", [PHOTO, PHOTO[..., 0], np.full((600, 600, 3), 128, "uint8")])
def test_whole_files_pass_with_padding_and_trailers(pixels, options, capfd):
    whole = encoded(pixels, **options)
    expected = np.asarray(Image.open(io.BytesIO(whole)).convert("RGB"))
    for data in (whole, whole + bytes(999), whole + b"trailer", whole + encoded(PHOTO[:9])):
        assert np.array_equal(decode(data, "x"), expected)
    if "progressive" not in options:
        assert np.array_equal(decode(whole[:-2] + bytes(999) + END, "x"), expected)
    assert not capfd.readouterr().err
