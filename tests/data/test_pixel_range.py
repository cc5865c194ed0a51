import io
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import tifffile

from kerasrepr.data import ImageSet
from kerasrepr.data.audit import audit
from kerasrepr.data.cache import PixelCache
from kerasrepr.data.pixel_range import choose_pixel_range
from kerasrepr.errors import InputError
from kerasrepr.info import ResizeRule

RAMP = np.linspace(0, 1, 64 * 64).reshape(64, 64)


def tiff(samples):
    file = io.BytesIO()
    tifffile.imwrite(file, samples)
    return file.getvalue()


def dicom(samples, **tags):
    scan, file = pydicom.Dataset(), io.BytesIO()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(samples, "MONOCHROME2", 16)
    scan.update(tags)
    scan.save_as(file, enforce_file_format=True)
    return file.getvalue()


def source(files):
    named = {str(number): file for number, file in enumerate(files)}
    return ImageSet.from_names("scans", named, ["a"] * len(named), read=named.__getitem__)


def ramps(tops, dtype="uint16", write=tiff):
    return [write((RAMP * top).astype(dtype)) for top in tops]


@pytest.mark.parametrize(("dtype", "write"), [("uint16", tiff), ("float32", tiff), ("int16", dicom)])
def test_brightness_is_kept(dtype, write):
    images = source(ramps([1000, 4000] * 5, dtype, write))
    images = replace(images, pixel_range=choose_pixel_range(images))
    assert images.pixel_range == (0, 4000)
    assert [images.image(row).max() for row in (0, 1)] == [64, 255]


def test_hot_pixels_stray_images_and_damaged_files_do_not_count():
    hot = (RAMP * 900 + 100).astype("uint16")
    hot[5, 5] = 65535
    assert choose_pixel_range(source([tiff(hot)] * 12 + [tiff(hot * 0 + 60000), b"II*\0"])) == (100, 1000)


def test_a_source_that_says_how_it_looks_has_no_range():
    windowed = dicom((RAMP * 4000).astype("uint16"), WindowCenter=100, WindowWidth=50)
    assert choose_pixel_range(source([windowed] * 5 + ramps([200] * 9, "uint8") + ramps([900]))) is None


def test_mixed_units_are_remarked_on(caplog):
    choose_pixel_range(source(ramps([1] * 5, "float32") + ramps([4000] * 5)))
    assert "50% of them" in caplog.text


def test_a_range_can_be_given():
    images = source(ramps([1000]))
    assert choose_pixel_range(images, "-160, 240") == choose_pixel_range(images, [-160, 240]) == (-160, 240)
    assert choose_pixel_range(images, "each") is None
    for wrong in ("5", "9,1", "0,inf", "nan,1", "a,b", "1,2,3", 4095):
        with pytest.raises(InputError, match="such as 0,4095"):
            choose_pixel_range(images, wrong)


def test_cached_pixels_belong_to_their_range():
    images = source(ramps([1000]))
    for pixel_range, brightest in ((None, 250), ((0.0, 4000.0), 64), ((0.0, 1000.0), 255)):
        assert (
            PixelCache(replace(images, pixel_range=pixel_range), ResizeRule((64, 64)))[0].max() == brightest
        )


def test_one_picture_at_two_gains_is_a_copy_and_no_conflict():
    dim = (RAMP * 1000).astype("uint16")
    files = [tiff(dim), tiff(dim * 4), tiff(dim * 4) + b"another file"]
    images = replace(source(files), labels=np.array([0, 1, 1]), class_names=("dim", "bright"))
    assert np.array_equal(images.image(0), images.image(1))
    found = audit(images, near=False)
    assert (list(found.identical), list(found.clusters), list(found.conflicts)) == ([0, 1, 1], [0, 0, 0], [])
