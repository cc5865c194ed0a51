import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from kerasrepr.data.decode import decode
from kerasrepr.data.resize import center_view
from kerasrepr.export import decode_image, resize_and_crop
from kerasrepr.info import ResizeRule

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 24, 4), dtype="uint8")
PICTURE = Image.fromarray(PIXELS)
RULES = [
    ResizeRule((14, 14), 17, "bicubic"),
    ResizeRule((14, 14), 16),
    ResizeRule((13, 13), 16, squash=True),
    ResizeRule((8, 12)),
]

graph = tf.function(decode_image, input_signature=[tf.TensorSpec((), tf.string)], autograph=False)


def saved(kind, mode="RGB", **options):
    file = io.BytesIO()
    PICTURE.convert(mode).save(file, kind, **options)
    return file.getvalue()


def exif(orientation, endian="<"):
    block = Image.Exif()
    block.endian, block[0x10F], block[0x112] = endian, "a camera", orientation
    return block.tobytes()


def with_segment(jpeg, marker, content):
    return jpeg[:2] + struct.pack(">HH", marker, len(content) + 2) + content + jpeg[2:]


def png_of_size(height, width):
    header = b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    png = saved("PNG")
    return png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:]


def with_xmp_orientation():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="6"/>')
    return saved("PNG", "RGBA", pnginfo=text)


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("PNG", "RGB"), ("PNG", "RGBA")])
def test_every_orientation_in_both_byte_orders(kind, mode):
    for orientation in range(10):
        for endian in "<>":
            file = saved(kind, mode, exif=exif(orientation, endian))
            np.testing.assert_array_equal(graph(file), decode(file, "file"))
    assert graph(saved(kind, mode, exif=exif(6))).shape == (24, 16, 3)


HOT = PIXELS[..., 0].astype("uint16") * 4
HOT[0, 0] = 65535
READ = {
    "grey JPEG": saved("JPEG", "L"),
    "progressive": saved("JPEG", progressive=True),
    "CMYK": saved("JPEG", "CMYK"),
    "XMP before EXIF": with_segment(saved("JPEG", exif=exif(6)), 0xFFE1, b"http://ns.adobe.com/xap/1.0/\0"),
    "EXIF of a thumbnail only": with_segment(saved("JPEG"), 0xFFED, saved("JPEG", exif=exif(6))),
    "EXIF cut short": with_segment(saved("JPEG"), 0xFFE1, exif(6)[:18]),
    "palette": saved("PNG", "P", transparency=3),
    "hot pixel": cv2.imencode(".png", HOT)[1].tobytes(),
    "one bit": saved("PNG", "1"),
    "grey with alpha": saved("PNG", "LA"),
    **{
        f"{bits} bits in 16": cv2.imencode(".png", PIXELS[..., 0].astype("uint16") << bits - 8)[1].tobytes()
        for bits in (8, 11, 12, 16)
    },
}


@pytest.mark.parametrize("name", READ)
def test_it_reads_as_predict_does(name):
    np.testing.assert_allclose(
        graph(READ[name]).numpy().astype(int), decode(READ[name], name), atol=2 * (name == "CMYK")
    )


JPEG = saved("JPEG")
SIZE_AT = JPEG.index(b"\xff\xc0") + 5
REFUSED = {
    "empty": (b"", "Only JPEG and PNG"),
    **{kind: (saved(kind), "Only JPEG and PNG") for kind in ("BMP", "GIF", "TIFF", "WEBP")},
    "cut in the header": (JPEG[:100], "header is damaged"),
    "cut in the picture": (JPEG[:-100], "cut short"),
    "huge JPEG": (JPEG[:SIZE_AT] + struct.pack(">HH", 12_000, 12_000) + JPEG[SIZE_AT + 4 :], "megapixels"),
    "huge PNG": (png_of_size(2**31 - 1, 2**31 - 1), "megapixels"),
    "strip": (png_of_size(1, 100_000), "500 to 1"),
    "animation": (saved("PNG", save_all=True, append_images=[PICTURE.rotate(90).convert("RGB")]), "animated"),
    "deep alpha": (cv2.imencode(".png", PIXELS.astype("uint16"))[1].tobytes(), "16-bit"),
    "XMP orientation": (with_xmp_orientation(), "text chunk"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses_what_it_would_misread(name):
    file, message = REFUSED[name]
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        graph(file)


@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from(RULES))
def test_resizing_gives_pillows_pixels(height, width, rule):
    image = np.random.default_rng(height).integers(0, 256, (height, width, 3), dtype="uint8")
    np.testing.assert_allclose(
        resize_and_crop(image, rule).numpy().astype(int), center_view(image, rule), atol=2
    )


def test_the_rule_maps_over_a_dataset_of_single_images_or_of_batches():
    image, rule = PIXELS[..., :3], RULES[0]
    singles = tf.data.Dataset.from_tensors(saved("PNG")).map(
        lambda file: resize_and_crop(decode_image(file), rule)
    )
    batches = tf.data.Dataset.from_tensors(image[None].astype("float32")).map(
        lambda x: resize_and_crop(x, rule)
    )
    assert singles.element_spec == tf.TensorSpec((14, 14, 3), tf.uint8)
    for found in (next(iter(singles)), next(iter(batches))[0]):
        np.testing.assert_allclose(found.numpy().astype(int), center_view(image, rule), atol=2)
