import json
import sys
from importlib.util import find_spec

import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_windowing

from kerasrepr.data import load_images
from kerasrepr.data.audit import fingerprint
from kerasrepr.data.decode import decode, format_of
from kerasrepr.data.decode.formats import HEAD_BYTES
from kerasrepr.data.splits import divide
from kerasrepr.data.summary import inspect_images
from kerasrepr.errors import InputError
from kerasrepr.evaluation import features
from kerasrepr.models import LeNet5
from kerasrepr.transfer import StudySettings
from kerasrepr.transfer.cohort import admit, admit_outside, define_task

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


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_a_file_without_its_preamble_is_read(tmp_path, implicit, little):
    scan = write(tmp_path / "whole", WindowCenter=1000, WindowWidth=600)
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[132:])
    del scan.file_meta
    scan.PixelData = RAMP.astype("<u2" if little else ">u2").tobytes()
    pydicom.dcmwrite(tmp_path / "bare", scan, implicit_vr=implicit, little_endian=little)
    for name in ("cut", "bare"):
        assert format_of((tmp_path / name).read_bytes()[:HEAD_BYTES]) == "dicom"
        assert np.array_equal(shown(tmp_path / name), shown(tmp_path / "whole"))


def test_without_a_window_the_range_is_stretched_and_colour_is_kept(tmp_path):
    write(tmp_path / "grey", RAMP // 4 + 700)
    assert np.array_equal(shown(tmp_path / "grey")[..., 0], RAMP // 16)
    colour = np.random.default_rng(0).integers(0, 256, (8, 8, 3), "uint8")
    write(tmp_path / "colour", colour, "RGB")
    assert np.array_equal(shown(tmp_path / "colour"), colour)


def item(**tags):
    found = pydicom.Dataset()
    found.update(tags)
    return [found]


@pytest.mark.parametrize("sequence", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
def test_an_enhanced_file_keeps_its_window_in_functional_groups(tmp_path, sequence):
    rescale, window = {"RescaleSlope": 2, "RescaleIntercept": -1000}, {"WindowCenter": 40, "WindowWidth": 900}
    groups = item(PixelValueTransformationSequence=item(**rescale), FrameVOILUTSequence=item(**window))
    write(tmp_path / "enhanced", np.stack([RAMP, RAMP.T]), **{sequence: groups})
    write(tmp_path / "plain", **rescale, **window)
    assert np.array_equal(shown(tmp_path / "enhanced"), shown(tmp_path / "plain"))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("window", [{}, {"WindowCenter": 2040.5, "WindowWidth": 4081}])
def test_the_inverse_shape_inverts_once(tmp_path, photometric, window):
    write(tmp_path / "a", photometric=photometric, PresentationLUTShape="INVERSE", **window)
    assert np.array_equal(shown(tmp_path / "a")[..., 0], 255 - RAMP // 16)


@pytest.mark.parametrize(("vr", "value"), [("SS", -2000), ("US", 2**16 - 2000)])
def test_padding_is_black_and_outside_the_range(tmp_path, vr, value):
    scan = write(tmp_path / "a", np.pad(RAMP.astype("int16") // 16, 3, constant_values=-2000))
    scan.add_new("PixelPaddingValue", vr, value)
    scan.save_as(tmp_path / "a", enforce_file_format=True)
    assert np.array_equal(shown(tmp_path / "a")[..., 0], np.pad(RAMP // 16, 3))


def test_one_bit_is_black_and_white(tmp_path):
    bits = (RAMP % 48 == 0).astype("uint8")
    packed = np.packbits(bits, bitorder="little").tobytes()
    write(tmp_path / "a", bits, BitsAllocated=1, BitsStored=1, HighBit=0, PixelData=packed)
    assert np.array_equal(shown(tmp_path / "a")[..., 0], bits * 255)


@pytest.mark.parametrize("entry", ["u1", "<u2"])
def test_long_tables_of_8_bit_entries(tmp_path, entry):
    descriptor, entries = [4096, 0, 8], (255 - np.arange(4096) // 16).astype(entry).tobytes()
    write(tmp_path / "grey", VOILUTSequence=item(LUTDescriptor=descriptor, LUTData=entries))
    palette = {
        f"{colour}PaletteColorLookupTable{part}": value
        for colour in ("Red", "Green", "Blue")
        for part, value in (("Descriptor", descriptor), ("Data", entries))
    }
    write(tmp_path / "palette", photometric="PALETTE COLOR", **palette)
    for name in ("grey", "palette"):
        assert np.array_equal(shown(tmp_path / name)[..., 0], 255 - RAMP // 16)


@pytest.mark.skipif(bool(find_spec("libjpeg")), reason="pylibjpeg would try to read it")
def test_12_bit_jpeg_names_the_package_that_reads_it(tmp_path):
    scan = write(tmp_path / "a")
    scan.file_meta.TransferSyntaxUID = pydicom.uid.JPEGExtended12Bit
    scan.PixelData = pydicom.encaps.encapsulate([b"\xff\xd8\xff\xd9"])
    scan.save_as(tmp_path / "b", enforce_file_format=True, implicit_vr=False)
    with pytest.raises(InputError, match="pip install 'pylibjpeg"):
        shown(tmp_path / "b")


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
    assert list(images.groups) == ["patient-1", "patient-2", "patient-1", ""]
    assert "MRN" not in json.dumps(inspect_images(images))


def clinic(folder, patients, seed=0):
    """Two distinct scans of each patient, in two classes."""
    rng = np.random.default_rng(seed)
    for row, patient in enumerate(np.repeat(patients, 2)):
        pixels = rng.integers(0, 4096, (32, 32), "uint16")
        write(folder / "ab"[row // 2 % 2] / f"{row:02}.dcm", pixels, PatientID=str(patient))
    return load_images(folder)


def test_no_fingerprint_or_feature_file_depends_on_an_id(tmp_path):
    one, other = clinic(tmp_path / "one", range(4)), clinic(tmp_path / "other", range(70, 74))
    assert fingerprint(one, one.labels.astype(str)) == fingerprint(other, other.labels.astype(str))
    features(LeNet5(input_shape=(32, 32, 3)), one, "input", out=tmp_path / "features.npz")
    assert set(np.load(tmp_path / "features.npz")["groups"]) == {
        f"patient-{number}" for number in range(1, 5)
    }


def test_patients_match_by_id_across_sources_and_keep_their_side_as_others_come(tmp_path):
    inside, outside = clinic(tmp_path / "in", range(40)), clinic(tmp_path / "out", [90, 91, 5, 92], seed=1)
    task = define_task(inside, ["b"])
    cohort = admit_outside(outside, admit(inside, task, StudySettings()), task, StudySettings())
    assert [path[-6:] for path, _ in cohort.excluded] == ["04.dcm", "05.dcm"]

    def held_out(images):
        return {pydicom.dcmread(path).PatientID for path in images.paths[divide(images, None).val]}

    assert held_out(inside) == held_out(clinic(tmp_path / "more", range(-6, 40))) - set(
        map(str, range(-6, 0))
    )


def test_one_anonymised_id_is_no_group(tmp_path):
    for name in ("ill/a.dcm", "well/b.dcm"):
        write(tmp_path / name, PatientID="Anonymous")
    assert load_images(tmp_path).groups is None


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write(tmp_path / "ill/a.dcm")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r"\[dicom\]"):
        load_images(tmp_path)


def test_files_without_a_preamble_are_listed_with_their_patients(tmp_path):
    for name, patient in (("ill/IM_1", "A"), ("ill/IM_2", "B"), ("well/IM_3", "A")):
        write(tmp_path / name, PatientID=patient)
        bare = pydicom.dcmread(tmp_path / name)
        bare.preamble = None
        del bare.file_meta
        pydicom.dcmwrite(tmp_path / name, bare, implicit_vr=True, little_endian=True)
    assert list(load_images(tmp_path).groups) == ["patient-1", "patient-2", "patient-1"]
