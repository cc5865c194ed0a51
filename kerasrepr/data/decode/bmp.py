"""BMP."""

import struct

import numpy as np

from kerasrepr.data.decode.general import with_opencv
from kerasrepr.data.decode.limits import check_size
from kerasrepr.data.decode.samples import stretched


def read(data: bytes, name: str) -> np.ndarray:
    layout = "<HH2xHI" if data[14] == 12 else "<ii2xHI"  # 12 bytes: OS/2's header
    width, height, bits, compression = struct.unpack_from(layout, data, 18)
    check_size(abs(height), width, name)
    if (bits, compression) != (32, 3):
        return with_opencv(data)
    # The channels lie where three masks say. OpenCV misreads unusual ones, and Pillow refuses them.
    words = np.frombuffer(data, "<u4", width * abs(height), int.from_bytes(data[10:14], "little"))
    masks = np.frombuffer(data, "<u4", 3, 54)
    channels = [stretched(words & mask, 0, mask).reshape(-1, width) for mask in masks]
    return np.dstack([channel[::-1] if height > 0 else channel for channel in channels])
