"""`kerasrepr.data.decode` for JPEG and PNG, in TensorFlow operations.

Whatever these cannot read as `predict` would, they refuse with an `InvalidArgumentError`.
"""

from collections.abc import Callable

import tensorflow as tf

from kerasrepr.data.decode.limits import ASPECT_LIMIT, PIXEL_LIMIT
from kerasrepr.data.decode.samples import HOT_FACTOR, HOT_ONE_IN
from kerasrepr.info import PixelRange

MOST_SEGMENTS = 10_000
"""The steps allowed for reading a JPEG's header."""

_ORIENTATION_TAG = 0x112


def decode_image(data: tf.Tensor, pixel_range: PixelRange | None = None) -> tf.Tensor:
    """Return one encoded file as upright uint8 RGB."""
    jpeg = _starts(data, b"\xff\xd8\xff")
    data = _require(data, jpeg | _starts(data, b"\x89PNG"), "Only JPEG and PNG images are served.")
    image, exif = tf.cond(jpeg, lambda: _jpeg(data), lambda: _png(data, pixel_range))
    return tf.ensure_shape(_upright(image, _orientation(exif)), (None, None, 3))


def _require(data: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    """Return `data` once the condition holds, so that nothing is decoded before it is checked."""
    with tf.control_dependencies([tf.debugging.Assert(condition, [message])]):
        return tf.identity(data)


def _require_size(data: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    height, width = tf.cast(height, tf.float64), tf.cast(width, tf.float64)
    fits = (height * width <= PIXEL_LIMIT) & (
        tf.maximum(height, width) <= ASPECT_LIMIT * tf.minimum(height, width)
    )
    limits = f"{PIXEL_LIMIT // 10**6} megapixels, or of {ASPECT_LIMIT} to 1"
    return _require(data, fits, f"The image is over the limit of {limits}.")


def _part(data: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Slice a string as Python does: past its end there is nothing."""
    start = tf.minimum(tf.cast(start, tf.int64), tf.cast(tf.strings.length(data), tf.int64))
    return tf.ensure_shape(tf.strings.substr(data, start, tf.cast(length, tf.int64)), ())


def _starts(data: tf.Tensor, prefix: bytes, at: tf.Tensor | int = 0) -> tf.Tensor:
    return tf.equal(_part(data, at, len(prefix)), prefix)


def _number(data: tf.Tensor, at: tf.Tensor | int, size: int, little: tf.Tensor | bool = False) -> tf.Tensor:
    """Read an unsigned integer of `size` bytes."""
    digits = tf.cast(tf.io.decode_raw(_part(data, at, size), tf.uint8, fixed_length=size), tf.int64)
    places = tf.constant([256**place for place in range(size)], tf.int64)
    return tf.reduce_sum(digits * tf.where(little, places, places[::-1]))


def _before(data: tf.Tensor, marker: bytes) -> tf.Tensor:
    """Return what precedes the first `marker`, which is everything if there is none."""
    return tf.raw_ops.StringSplitV2(input=data[None], sep=marker, maxsplit=1).values[0]


def _contains(data: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(data, rf"\C*(?:{pattern})\C*")


def _jpeg(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return a JPEG's pixels, and its EXIF block."""

    def in_header(at: tf.Tensor, exif: tf.Tensor, adobe: tf.Tensor) -> tf.Tensor:
        return ~_starts(data, b"\xff\xda", at) & (at < tf.cast(tf.strings.length(data), tf.int64))

    def step(at: tf.Tensor, exif: tf.Tensor, adobe: tf.Tensor) -> tuple[tf.Tensor, ...]:
        marker, length = _number(data, at, 2), _number(data, at + 2, 2)
        first = (marker == 0xFFE1) & _starts(data, b"Exif\0\0", at + 4) & (exif == b"")
        exif = tf.cond(first, lambda: _part(data, at + 10, length - 8), lambda: exif)
        segment = (marker >= 0xFFC0) & (marker < 0xFFFF) & ((marker < 0xFFD0) | (marker > 0xFFD9))
        return tf.where(segment, at + 2 + length, at + 1), exif, adobe | (marker == 0xFFEE)

    start = tf.constant(2, tf.int64), tf.constant(b""), tf.constant(False)
    end, exif, adobe = tf.while_loop(in_header, step, start, maximum_iterations=MOST_SEGMENTS)
    checked = _require(data, _starts(data, b"\xff\xda", end), "The JPEG's header is damaged.")
    height, width, channels = tf.unstack(tf.io.extract_jpeg_shape(checked))
    # Without Adobe's marker, decoders disagree on whether the inks are stored inverted.
    checked = _require(checked, (channels < 4) | adobe, "This CMYK JPEG is not served. Send it as RGB.")
    checked = _require_size(checked, height, width)
    return tf.io.decode_jpeg(checked, channels=3, dct_method="INTEGER_ACCURATE"), exif


def _png(data: tf.Tensor, pixel_range: PixelRange | None) -> tuple[tf.Tensor, tf.Tensor]:
    """Return a PNG's pixels, and its EXIF block."""
    header, deep = _before(data, b"IDAT"), _number(data, 24, 1) == 16
    transparent = (_number(data, 25, 1) >= 4) | _contains(header, "tRNS")
    starts = [tf.strings.length(_before(data, b"eXIf" + order)) for order in (b"II*\0", b"MM\0*")]
    exif = _part(data, tf.minimum(*starts) + 4, -1)
    in_text = _contains(data, 'Raw profile type exif|tiff:Orientation(="|>)[2-8]')  # which only Pillow reads
    refusals = {
        "An animated PNG": _contains(header, "acTL"),
        "A 16-bit PNG with transparency": deep & transparent,
        "A transparent PNG with EXIF or an orientation in a text chunk": transparent
        & in_text
        & (exif == b""),
    }
    for kind, found in refusals.items():
        data = _require(data, ~found, f"{kind} is not served. Save it again without that.")
    data = _require_size(data, _number(data, 20, 4), _number(data, 16, 4))
    readers: list[tuple[tf.Tensor, Callable[[], tf.Tensor]]] = [
        (deep, lambda: _eight_bit(tf.io.decode_png(data, 3, tf.uint16), pixel_range)),
        (transparent, lambda: _over_white(tf.io.decode_png(data, 4))),
    ]
    return tf.case(readers, default=lambda: tf.io.decode_png(data, 3)), exif


def _eight_bit(image: tf.Tensor, pixel_range: PixelRange | None) -> tf.Tensor:
    """As `samples.eight_bit` does for 16 bits."""
    samples = tf.cast(image, tf.float32)
    if pixel_range:
        low, high = pixel_range
        return tf.cast(tf.round(tf.clip_by_value((samples - low) * (255 / (high - low)), 0, 255)), tf.uint8)
    bright = tf.reduce_max(-tf.nn.max_pool2d(-samples[None], 3, 1, "SAME"))
    hot = samples > HOT_FACTOR * bright
    rare = HOT_ONE_IN * tf.math.count_nonzero(hot) <= tf.size(hot, tf.int64)
    largest = tf.reduce_max(tf.where(hot & rare & (bright > 0), 0.0, samples))
    shift = 2 * tf.reduce_sum(tf.cast(largest >= [2.0**8, 2.0**10, 2.0**12, 2.0**14], tf.int32))
    return tf.cast(tf.minimum(tf.bitwise.right_shift(tf.cast(image, tf.int32), shift), 255), tf.uint8)


def _over_white(image: tf.Tensor) -> tf.Tensor:
    colour, alpha = (tf.cast(part, tf.float32) for part in tf.split(image, [3, 1], axis=-1))
    return tf.cast(255.5 - (255 - colour) * alpha / 255, tf.uint8)


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """Return the orientation, 1 to 8, from the first directory of an EXIF block. Without one it is 1."""
    little = _starts(exif, b"II")
    directory = _number(exif, 4, 4, little)
    count = tf.cast(_number(exif, directory, 2, little), tf.int32)
    table = tf.io.decode_raw(_part(exif, directory + 2, 12 * count), tf.uint8)
    pairs = tf.cast(tf.reshape(table[: tf.size(table) // 12 * 12], (-1, 6, 2)), tf.int32)
    entries = tf.reduce_sum(pairs * tf.where(little, [1, 256], [256, 1]), axis=-1)
    values = tf.boolean_mask(entries[:, 4], entries[:, 0] == _ORIENTATION_TAG)
    value = tf.concat([values, [1]], axis=0)[0]
    return tf.where((value >= 1) & (value <= 8), value, 1)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    image = tf.cond(orientation > 4, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    flips = tf.constant([[False, False], [False, True], [True, True], [True, False]])[(orientation - 1) % 4]
    return tf.reverse(image, tf.boolean_mask([0, 1], flips))
