"""A DICOM file's picture as a viewer shows it, through pydicom."""

import io
from types import ModuleType
from typing import Any

import numpy as np

from kerasrepr.data.decode.samples import check_size, eight_bit, stretched
from kerasrepr.errors import InputError, require


def load_pydicom() -> ModuleType:
    return require("pydicom", "dicom", "Reading DICOM")


def decode(data: bytes, name: str) -> np.ndarray:
    """Return the first frame as uint8, grey or RGB."""
    pydicom = load_pydicom()
    header = _read(data)
    check_size(header.Rows, header.Columns, name)
    syntax = header.file_meta.TransferSyntaxUID
    if not pydicom.pixels.get_decoder(syntax).is_available:
        raise InputError(f"{name} is compressed as {syntax.name}. Run: pip install 'pylibjpeg[all]'")
    stored = pydicom.pixels.pixel_array(header, index=0)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return eight_bit(pydicom.pixels.apply_color_lut(stored, header)[..., :3])
    if stored.ndim == 3:
        return eight_bit(stored)
    grey = _windowed(pydicom.pixels.apply_modality_lut(stored, header), header)
    return 255 - grey if header.PhotometricInterpretation == "MONOCHROME1" else grey


def _read(data: bytes) -> Any:
    """Parse a file. A bare one has no preamble, and may not name its transfer syntax."""
    pydicom = load_pydicom()
    header = pydicom.dcmread(io.BytesIO(data), force=True)
    if "TransferSyntaxUID" not in header.file_meta:
        implicit, little_endian = header.original_encoding
        explicit = pydicom.uid.ExplicitVRLittleEndian if little_endian else pydicom.uid.ExplicitVRBigEndian
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian if implicit else explicit
    return header


def _windowed(values: np.ndarray, header: Any) -> np.ndarray:
    """Apply the file's first window (DICOM PS3.3 C.11.2), or else its lookup table."""
    if header.get("WindowCenter") is None or not header.get("WindowWidth"):
        if header.get("VOILUTSequence"):
            top = 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
            return stretched(load_pydicom().pixels.apply_voi(values.astype(np.int32), header), 0, top)
        return values if values.dtype == np.uint8 else stretched(values, values.min(), values.max())
    centre, width = (float(np.ravel(value)[0]) for value in (header.WindowCenter, header.WindowWidth))
    function = header.get("VOILUTFunction")
    if function == "SIGMOID":
        return stretched(np.tanh(2 * (values - centre) / width), -1, 1)
    return stretched(values, centre - width / 2, centre + width / 2 - (function != "LINEAR_EXACT"))
