import json
import sys

import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_windowing

from kerasrepr.data import load_images
from kerasrepr.data.decode import decode
from kerasrepr.data.summary import inspect_images
from kerasrepr.errors import InputError

RAMP = np.arange(0, 4096, 16, dtype="uint16").reshape(16, 16)


def write(path, pixels=RAMP, photometric="MONOCHROME2", **tags):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(pixels, photometric, 12 if pixels.itemsize == 2 else 8)
    scan.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return scan


def shown(path):
    return decode(path.read_bytes(), str(path))


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_the_window_matches_pydicoms(tmp_path, function):
    scan = write(tmp_path / "a", WindowCenter=[1000, 50], WindowWidth=[600, 10], VOILUTFunction=function)
    expected = apply_windowing(RAMP, scan) * 255 / 4095
    assert np.abs(shown(tmp_path / "a")[..., 0] - expected).max() <= 0.51


def test_the_window_is_in_rescaled_units_and_monochrome1_is_inverted(tmp_path):
    write(tmp_path / "a", WindowCenter=1000, WindowWidth=600)
    tags = {"RescaleSlope": 1, "RescaleIntercept": -1000, "WindowCenter": 0, "WindowWidth": 600}
    write(tmp_path / "b", photometric="MONOCHROME1", **tags)
    assert np.array_equal(shown(tmp_path / "b"), 255 - shown(tmp_path / "a"))


def test_without_a_window_the_range_is_stretched_and_colour_is_kept(tmp_path):
    write(tmp_path / "grey", RAMP // 4 + 700)
    assert np.array_equal(shown(tmp_path / "grey")[..., 0], RAMP // 16)
    colour = np.random.default_rng(0).integers(0, 256, (8, 8, 3), "uint8")
    write(tmp_path / "colour", colour, "RGB")
    assert np.array_equal(shown(tmp_path / "colour"), colour)


def test_patients_become_groups_that_do_not_show_their_id(tmp_path):
    files = {
        "ill/IM0001": "MRN-4711",
        "ill/b.DCM": "MRN-0815",
        "well/1.2.840.5": "MRN-4711",
        "well/d.dcm": "",
    }
    for name, patient in files.items():
        write(tmp_path / name, PatientID=patient)
    images = load_images(tmp_path)
    first, second, third, fourth = images.groups
    assert first == third != second != fourth == ""
    assert "MRN" not in "".join(images.groups) + json.dumps(inspect_images(images))


def test_one_anonymised_id_is_no_group(tmp_path):
    for name in ("ill/a.dcm", "well/b.dcm"):
        write(tmp_path / name, PatientID="Anonymous")
    assert load_images(tmp_path).groups is None


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write(tmp_path / "ill/a.dcm")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r"\[dicom\]"):
        load_images(tmp_path)
