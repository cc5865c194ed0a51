import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from kerasrepr.data.decode import decode
from kerasrepr.errors import InputError

COLOUR = np.random.default_rng(0).integers(0, 256, (20, 28, 3), "uint8")
COLOUR[0, :2] = [[0], [255]]
GREY = COLOUR[..., 0]

SAMPLES = {
    "uint8": lambda image: image,
    "int8": lambda image: (image.astype(int) - 128).astype("int8"),
    "uint16": lambda image: image.astype("uint16") * 257,
    "12 of 16 bits": lambda image: image.astype("uint16") * 16,
    "int16": lambda image: image.astype("int16") * 100 - 9000,
    "uint32": lambda image: image.astype("uint32") * 0x01010101,
    "float16": lambda image: (image / 255).astype("float16"),
    "float32": lambda image: (image / 255).astype("float32"),
    "float64": lambda image: image * 3.5 - 40,
}


def shown(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return decode(file.getvalue(), "scan.tif")


@pytest.mark.parametrize("storage", [{}, {"byteorder": ">", "compression": "zlib"}, {"tile": (16, 16)}])
@pytest.mark.parametrize("kind", SAMPLES)
def test_every_type_of_sample_in_every_layout(kind, storage):
    samples = SAMPLES[kind](COLOUR)
    assert np.array_equal(shown(samples[..., 0], **storage), COLOUR[..., [0, 0, 0]])
    for photometric in ("rgb", "minisblack"):
        for layout, stored in (("contig", samples), ("separate", samples.transpose(2, 0, 1))):
            found = shown(stored, photometric=photometric, planarconfig=layout, **storage)
            assert np.array_equal(found, COLOUR), (photometric, layout)


@pytest.mark.parametrize("kind", ["uint8", "uint16", "int16", "float32", "float64"])
def test_white_is_zero(kind):
    assert np.array_equal(shown(SAMPLES[kind](255 - GREY), photometric="miniswhite")[..., 0], GREY)


@pytest.mark.parametrize("kind", ["uint16", "int16", "float32", "float64"])
def test_lzw(kind):
    for image, expected in ((COLOUR[..., ::-1], COLOUR), (GREY, COLOUR[..., [0, 0, 0]])):
        data = cv2.imencode(".tiff", SAMPLES[kind](image), [cv2.IMWRITE_TIFF_COMPRESSION, 5])[1].tobytes()
        assert np.array_equal(decode(data, "x"), expected)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_samples_are_turned_upright(orientation, compression):
    file, reference = io.BytesIO(), Image.fromarray(GREY)
    reference.getexif()[274] = orientation
    deep = Image.fromarray(SAMPLES["uint16"](GREY))
    deep.save(file, "tiff", compression=compression, tiffinfo={274: orientation})
    assert np.array_equal(decode(file.getvalue(), "x")[..., 0], ImageOps.exif_transpose(reference))


def test_deep_transparency_shows_on_white():
    ink = np.zeros((1, 3, 4), "uint16")
    ink[..., 3] = [0, 102 * 257, 65535]
    assert shown(ink, photometric="rgb", extrasamples=["unassalpha"])[0, :, 0].tolist() == [255, 153, 0]


@pytest.mark.parametrize("missing", [np.nan, np.inf, -9999])
def test_missing_samples_are_black_and_outside_the_range(missing):
    samples = np.pad(GREY + 500.0, 4, constant_values=missing)
    found = shown(samples, extratags=[(42113, "s", 0, "-9999")])
    assert np.array_equal(found[..., 0], np.pad(GREY, 4))


def test_other_numbers_of_bands_are_refused_for_that():
    with pytest.raises(InputError, match=r"scan\.tif has 5 bands"):
        shown(np.zeros((8, 8, 5), "uint16"), photometric="minisblack", planarconfig="contig")
