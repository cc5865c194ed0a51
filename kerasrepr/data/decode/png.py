"""PNG. The header is read here, since Pillow takes longer over one than OpenCV over a small image."""

import struct

import numpy as np

from kerasrepr.data.decode import general
from kerasrepr.data.decode.limits import check_size


def is_deep(data: bytes) -> bool:
    return data[24:25] == b"\x10"


def read(data: bytes, name: str) -> np.ndarray:
    width, height, _, colour_type = struct.unpack_from(">IIBB", data, 16)
    check_size(height, width, name)
    if colour_type & 4 or data.find(b"tRNS", 0, data.find(b"IDAT")) >= 0:
        return general.read(data, name, deep=is_deep(data))
    return general.with_opencv(data)
