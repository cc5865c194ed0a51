"""`kerasrepr.data.decode` for JPEG and PNG, in TensorFlow operations.

A graph cannot catch an error, so each file is examined first, and decoded only if nothing is wrong with it.
"""

from collections.abc import Callable

import tensorflow as tf

from kerasrepr.data.decode.limits import ASPECT_LIMIT, PIXEL_LIMIT
from kerasrepr.data.decode.samples import HOT_FACTOR, HOT_ONE_IN
from kerasrepr.info import PixelRange

MOST_SEGMENTS = 10_000
"""The steps allowed for reading a JPEG's header."""

_ORIENTATION_TAG = 0x112
_FRAMES = (
    0xFFC0,
    0xFFC1,
    0xFFC2,
    0xFFC9,
    0xFFCA,
)  # sequential or progressive, and neither lossless nor tiered
_FRAME_FIELDS = ((4, 1), (5, 2), (7, 2), (9, 1))  # the place and size of its bits, height, width and channels


Decoded = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
"""The pixels, the EXIF block, and what is wrong with the file, or ""."""


def decode_image(data: tf.Tensor, pixel_range: PixelRange | None = None) -> tf.Tensor:
    """Return one encoded file as upright uint8 RGB.

    What cannot be read as `predict` would read it raises an `InvalidArgumentError`.
    """
    image, error = image_or_error(data, pixel_range)
    with tf.control_dependencies([tf.debugging.Assert(error == b"", [error])]):
        return tf.identity(image)


def image_or_error(data: tf.Tensor, pixel_range: PixelRange | None) -> tuple[tf.Tensor, tf.Tensor]:
    """Return a file's upright RGB and "", or else one black pixel and what is wrong with the file."""
    readers: list[tuple[tf.Tensor, Callable[[], Decoded]]] = [
        (_starts(data, b"\xff\xd8\xff"), lambda: _jpeg(data)),
        (_starts(data, b"\x89PNG"), lambda: _png(data, pixel_range)),
    ]
    other = _black(), tf.constant(b""), tf.constant("Only JPEG and PNG images are served.")
    image, exif, error = tf.case(readers, default=lambda: other)
    return tf.ensure_shape(_upright(image, _orientation(exif)), (None, None, 3)), error


def _black() -> tf.Tensor:
    return tf.zeros((1, 1, 3), tf.uint8)


def _unless(faults: dict[str, tf.Tensor], read: Callable[[], tf.Tensor], exif: tf.Tensor) -> Decoded:
    """Decode, unless one of the faults holds. The first that does is the error."""
    first = tf.argmax(tf.cast([*faults.values(), True], tf.int32))
    error = tf.constant([*faults, ""])[first]
    return tf.cond(error == b"", read, _black), exif, error


def _size_fault(height: tf.Tensor, width: tf.Tensor) -> dict[str, tf.Tensor]:
    height, width = tf.cast(height, tf.float64), tf.cast(width, tf.float64)
    thin = tf.maximum(height, width) > ASPECT_LIMIT * tf.minimum(height, width)
    limits = f"{PIXEL_LIMIT // 10**6} megapixels, or of {ASPECT_LIMIT} to 1"
    return {f"The image is over the limit of {limits}.": (height * width > PIXEL_LIMIT) | thin}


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


def _has(data: tf.Tensor, marker: bytes) -> tf.Tensor:
    return tf.strings.length(_before(data, marker)) < tf.strings.length(data)


def _jpeg(data: tf.Tensor) -> Decoded:
    def in_header(at: tf.Tensor, *found: tf.Tensor) -> tf.Tensor:
        return ~_starts(data, b"\xff\xda", at) & (at < tf.cast(tf.strings.length(data), tf.int64))

    def step(at: tf.Tensor, frame: tf.Tensor, exif: tf.Tensor, adobe: tf.Tensor) -> tuple[tf.Tensor, ...]:
        marker, length = _number(data, at, 2), _number(data, at + 2, 2)
        first = (marker == 0xFFE1) & _starts(data, b"Exif\0\0", at + 4) & (exif == b"")
        exif = tf.cond(first, lambda: _part(data, at + 10, length - 8), lambda: exif)
        frame = tf.where(tf.reduce_any(marker == tf.constant(_FRAMES, tf.int64)), at, frame)
        segment = (marker >= 0xFFC0) & (marker < 0xFFFF) & ((marker < 0xFFD0) | (marker > 0xFFD9))
        return tf.where(segment, at + 2 + length, at + 1), frame, exif, adobe | (marker == 0xFFEE)

    start = tf.constant(2, tf.int64), tf.constant(0, tf.int64), tf.constant(b""), tf.constant(False)
    scan, frame, exif, adobe = tf.while_loop(in_header, step, start, maximum_iterations=MOST_SEGMENTS)
    bits, height, width, channels = (_number(data, frame + at, size) for at, size in _FRAME_FIELDS)
    readable = (frame > 0) & (bits == 8) & (height * width > 0) & (channels != 2) & (channels <= 4)
    faults = {
        "The JPEG's header is damaged.": ~_starts(data, b"\xff\xda", scan),
        "The JPEG is damaged, or of a kind that is not served.": ~readable | (channels == 0),
        # Without Adobe's marker, decoders disagree on whether the inks are stored inverted.
        "This CMYK JPEG is not served. Send it as RGB.": (channels == 4) & ~adobe,
        **_size_fault(height, width),
        "The JPEG is cut short.": ~_has(_part(data, scan, -1), b"\xff\xd9"),
    }
    return _unless(faults, lambda: tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE"), exif)


def _png(data: tf.Tensor, pixel_range: PixelRange | None) -> Decoded:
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
    height, width = _number(data, 20, 4), _number(data, 16, 4)
    begins = _starts(data, b"\r\n\x1a\n\0\0\0\rIHDR", 4) & (height > 0) & (width > 0)
    faults = {
        "The PNG's header is damaged.": ~begins,
        **{f"{kind} is not served. Save it again without that.": found for kind, found in refusals.items()},
        **_size_fault(height, width),
        "The PNG is cut short.": ~(_has(data, b"IDAT") & _has(data, b"IEND")),
    }
    readers: list[tuple[tf.Tensor, Callable[[], tf.Tensor]]] = [
        (deep, lambda: _eight_bit(tf.io.decode_png(data, 3, tf.uint16), pixel_range)),
        (transparent, lambda: _over_white(tf.io.decode_png(data, 4))),
    ]
    return _unless(faults, lambda: tf.case(readers, default=lambda: tf.io.decode_png(data, 3)), exif)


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
