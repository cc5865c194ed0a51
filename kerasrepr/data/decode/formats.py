"""Which format a file is in, by its first bytes."""

import re

HEAD_BYTES = 132
"""`format_of` needs no more of a file than this."""

# DICOM without its preamble opens with one of the first tags of group 2 or 8, then its type or its length.
_BARE_DICOM = (
    rb"[\x02\x08]\0[\0-\x20]\0(?:UL|OB|UI|CS|SH|DA|TM)[\0-\x80]\0"  # explicit, little-endian
    rb"|\0\x08\0[\0-\x20](?:UL|UI|CS|SH|DA|TM)\0"  # explicit, big-endian
    rb"|\x08\0[\0\x01]\0\x04\0\0\0|\x08\0[\x05\x08\x10\x12\x13\x14\x16\x18\x20]\0[\0-\x80]\0\0\0"  # implicit
)

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "dicom": rb".{128}DICM|" + _BARE_DICOM,
    "bmp": rb"BM",
    "gif": rb"GIF8",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF....WEBP",
    "avif": rb"....ftypavi[fs]",
    "heif": rb"....ftyp(?:he[ivms][cxms]|mif1|msf1)",
    "jpeg2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "ppm": rb"P[1-6]\s",
}
_ANY_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (kind.encode(), start) for kind, start in _SIGNATURES.items()), re.DOTALL
)


def format_of(data: bytes) -> str:
    """Return "jpeg", "png" and so on, or "" for what is not an image."""
    found = _ANY_SIGNATURE.match(data)
    return str(found.lastgroup) if found else ""
