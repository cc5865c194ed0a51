"""JPEG, refused where part of the picture is missing.

libjpeg paints grey from an early end marker on, and takes lost sectors of zeros for picture. It fails only
when its input runs dry. So it is given just the coded picture, with no end marker.
"""

import re
import struct
from collections.abc import Iterator

import numpy as np

from kerasrepr.data.decode.general import with_opencv
from kerasrepr.data.decode.limits import check_size
from kerasrepr.errors import InputError

_MARKERS = frozenset([*range(0xC0, 0xD0), *range(0xDA, 0xFF)])
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_HUFFMAN_TABLES, _SCAN = 0xC4, 0xDA
_END = b"\xff\xd9"

_LOST_SECTOR = bytes(256)
_READ_AHEAD = bytes(32)
"""libjpeg reads a little past the last block."""


def read(data: bytes, name: str) -> np.ndarray:
    header = dict(_segments(data))
    (frame,) = _FRAMES.intersection(header)
    bits, height, width, components = struct.unpack_from(">BHHB", data, header[frame])
    check_size(height, width, name)
    scan = header[_SCAN]
    end = len(data) - 2 if data.endswith(_END) else data.find(_END, scan)
    if frame == _PROGRESSIVE and end > 0 and _more_scans_were_due(data, scan, end):
        raise _incomplete(name)
    if frame not in _SEQUENTIAL or data[scan] != components or bits != 8:
        return with_opencv(data)  # several scans, which need their end marker

    if end < 0:
        end = len(data.rstrip(b"\0"))
    if _LOST_SECTOR[::64] in data[scan:end:64]:  # a glance first, since the full search is slow
        zeros = data.find(_LOST_SECTOR, scan, end)
        if zeros >= 0 and not _zeros_are_flat_blocks(data, scan):
            end = zeros
    try:
        return with_opencv(b"".join((memoryview(data)[:end], _READ_AHEAD)))
    except ValueError:
        raise _incomplete(name) from None


def _incomplete(name: str) -> InputError:
    return InputError(f"{name} is damaged: part of its picture is missing or cannot be read.")


def _segments(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield each segment's marker and where its content starts, up to the first scan."""
    at, marker = 2, 0
    while marker != _SCAN:
        marker = data[at + 1]
        if data[at] == 0xFF and marker in _MARKERS:
            yield marker, at + 4
            at += 2 + 256 * data[at + 2] + data[at + 3]
        elif stray_bytes_end := _SEGMENT.search(data, at):
            at, marker = stray_bytes_end.start(), 0
        else:
            raise ValueError("no scan")


def _more_scans_were_due(data: bytes, first_scan: int, end: int) -> bool:
    """Return whether a progressive file's last scan is its first, or leaves low bits for a later one."""
    last_scan = data.rfind(b"\xff\xda", 0, end) + 4
    bits_left = data[last_scan + 2 * data[last_scan] + 3] & 0x0F
    return last_scan == first_scan or bits_left > 0


def _zeros_are_flat_blocks(data: bytes, scan: int) -> bool:
    """Return whether the code of all zeros means "end of block", as in a plain picture's optimised tables."""
    wanted = 0x10 | data[scan + 2] & 0x0F  # the first component's AC table
    for marker, at in _segments(data):
        end = at - 2 + int.from_bytes(data[at - 2 : at])
        while marker == _HUFFMAN_TABLES and at < end:
            if data[at] == wanted:
                return data[at + 17] == 0
            at += 17 + sum(data[at + 1 : at + 17])
    return False
