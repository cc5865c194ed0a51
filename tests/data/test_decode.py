import io
import struct
import tracemalloc

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from kerasrepr.data.decode import decode, format_of
from kerasrepr.data.imageset import read_file
from kerasrepr.errors import InputError

pillow_heif.register_heif_opener()

CORNERS = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 250]]], "uint8")
SCENE = CORNERS.repeat(32, axis=0).repeat(48, axis=1)
STORED_AS = {
    1: SCENE,
    2: SCENE[:, ::-1],
    3: SCENE[::-1, ::-1],
    4: SCENE[::-1],
    5: SCENE.swapaxes(0, 1),
    6: np.rot90(SCENE),
    7: SCENE[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(SCENE, -1),
}


def encoded(pixels, kind, mode=None, **options):
    file = io.BytesIO()
    picture = Image.fromarray(pixels)
    (picture.convert(mode) if mode else picture).save(file, kind, **options)
    return file.getvalue()


def assert_close(image, expected):
    assert (image.shape, image.dtype) == (expected.shape, np.uint8)
    assert np.abs(image.astype(int) - expected).mean() < 6


@pytest.mark.parametrize(
    "kind", ["jpeg", "png", "bmp", "gif", "tiff", "webp", "heif", "avif", "jpeg2000", "ppm"]
)
def test_each_format_is_known_by_its_content(kind):
    data = encoded(SCENE, kind)
    assert format_of(data) == kind
    assert_close(decode(data, "misnamed.JPEG"), SCENE)


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize(
    ("kind", "mode"), [("jpeg", "RGB"), ("png", "RGB"), ("png", "RGBA"), ("webp", "RGB"), ("tiff", "RGB")]
)
def test_exif_orientation_is_applied(kind, mode, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    assert_close(decode(encoded(STORED_AS[orientation], kind, mode, exif=exif), "x"), SCENE)


@pytest.mark.parametrize(("kind", "mode"), [("jpeg", "CMYK"), ("tiff", "CMYK"), ("png", "P"), ("bmp", "P")])
def test_colour_modes(kind, mode):
    assert_close(decode(encoded(SCENE, kind, mode), "x"), SCENE)


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_a_drawing_that_lives_in_its_alpha_channel_shows_on_white(kind):
    ink = np.zeros((1, 3, 4), "uint8")
    ink[..., 3] = [0, 102, 255]
    assert decode(encoded(ink, kind), "x")[0].tolist() == [[255] * 3, [153] * 3, [0] * 3]


def test_a_transparent_colour_is_white():
    grey = np.array([[0, 9]], "uint8")
    assert decode(encoded(grey, "png", transparency=0), "x")[0, :, 0].tolist() == [255, 9]


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pnm", ".jp2"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_samples_fill_the_range(bits, suffix):
    deep = SCENE.astype("uint16") << (bits - 8)
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if suffix == ".jp2" else []
    for stored, expected in ((deep[..., ::-1], SCENE), (deep[..., 0], SCENE[..., [0] * 3])):
        assert np.array_equal(decode(cv2.imencode(suffix, stored, lossless)[1].tobytes(), "x"), expected)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_an_opaque_alpha_channel_leaves_deep_samples_alone(suffix):
    deep = np.dstack([SCENE[..., ::-1].astype("uint16") << 4, np.full(SCENE.shape[:2], 65535, "uint16")])
    assert np.array_equal(decode(cv2.imencode(suffix, deep)[1].tobytes(), "x"), SCENE)


def test_deep_grey_heic():
    assert_close(decode(encoded(SCENE[..., 0].astype("uint16") * 257, "heif"), "x"), SCENE[..., [0] * 3])


@pytest.mark.parametrize(("dtype", "step", "hot"), [("uint16", 4, 65535), ("float32", 1 / 255, 1e6)])
def test_hot_pixels_do_not_darken_an_image(dtype, step, hot):
    samples, expected = (SCENE[..., 0].astype(float) * step).astype(dtype), SCENE[..., 0].copy()
    for spot in (np.s_[0, 0], np.s_[40:42, 10:12]):
        samples[spot], expected[spot] = hot, 255
    assert np.array_equal(decode(encoded(samples, "tiff"), "x")[..., 0], expected)


def test_a_small_bright_object_is_no_hot_pixel():
    sky = np.full((100, 100), 300, "uint16")
    sky[50:53, 50:53] = 200 << 8
    assert np.unique(decode(encoded(sky, "png"), "x")).tolist() == [1, 200]


@pytest.mark.parametrize(("values", "expected"), [([0.2, 0.6], [51, 153]), ([-900, 300], [0, 255])])
def test_float_samples(values, expected):
    assert decode(encoded(np.array([values], "float32"), "tiff"), "x")[0, :, 1].tolist() == expected


def test_bmp_channels_are_read_from_their_masks():
    words = (SCENE[::-1].astype("<u4") << np.array([24, 4, 16], "<u4")).sum(axis=2, dtype="<u4")
    header = struct.pack("<2s8xIIiiHHI20x", b"BM", 66, 40, 96, 64, 1, 32, 3)
    data = header + struct.pack("<III", 0xFF000000, 0xFF0, 0xFF0000) + words.tobytes()
    assert np.array_equal(decode(data, "x"), SCENE)


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "gif", "webp"])
@given(share=st.floats(0, 0.9))
def test_a_truncated_file_is_refused_by_name(kind, share):
    data = encoded(SCENE, kind)
    with pytest.raises(InputError, match="cut-short"):
        decode(data[: int(len(data) * share)], "cut-short")


@pytest.mark.parametrize(
    ("kind", "marker", "offset", "layout"),
    [
        ("png", b"IHDR", 4, ">II"),
        ("jpeg", b"\xff\xc0", 5, ">HH"),
        ("bmp", b"BM", 18, "<ii"),
        ("gif", b"GIF", 6, "<HH"),
    ],
)
def test_the_pixel_limit_is_judged_from_the_header(kind, marker, offset, layout):
    data = bytearray(encoded(SCENE, kind))
    struct.pack_into(layout, data, data.index(marker) + offset, 30_000, 30_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="120 megapixels"):
        decode(bytes(data), "x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_a_thin_strip_and_a_huge_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="500 to 1"):
        decode(encoded(np.zeros((1, 501), "uint8"), "png"), "x")
    with (tmp_path / "slide.tif").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="1 GB"):
        read_file(str(tmp_path / "slide.tif"))
