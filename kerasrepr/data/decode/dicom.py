"""A DICOM file's picture as a viewer shows it, through pydicom."""

import io
from types import ModuleType
from typing import Any

import numpy as np

from kerasrepr.data.decode.limits import check_size
from kerasrepr.data.decode.samples import eight_bit, stretched
from kerasrepr.errors import InputError, require


def load_pydicom() -> ModuleType:
    return require("pydicom", "dicom", "Reading DICOM")


def read(data: bytes, name: str) -> np.ndarray:
    """Return the first frame, grey or RGB: uint8, or deep samples where the file has no window."""
    header = _parse(data)
    if "Rows" not in header:
        raise InputError(f"{name} is a DICOM file without a picture.")
    check_size(header.Rows, header.Columns, name)
    stored = _first_frame(header, name)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return eight_bit(_palette_colours(stored, header))
    return stored if stored.ndim == 3 else _grey(stored, header)


def _parse(data: bytes) -> Any:
    """Parse a file. A bare one has no preamble, and may not name its transfer syntax."""
    pydicom = load_pydicom()
    header = pydicom.dcmread(io.BytesIO(data), force=True)
    if "TransferSyntaxUID" not in header.file_meta:
        implicit, little_endian = header.original_encoding
        explicit = pydicom.uid.ExplicitVRLittleEndian if little_endian else pydicom.uid.ExplicitVRBigEndian
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian if implicit else explicit
    return header


def _first_frame(header: Any, name: str) -> np.ndarray:
    pydicom = load_pydicom()
    syntax = header.file_meta.TransferSyntaxUID
    plugins = set(pydicom.pixels.get_decoder(syntax).available_plugins)
    if syntax == pydicom.uid.JPEGExtended12Bit and header.BitsStored > 8:
        plugins &= {"pylibjpeg"}  # the others offer this syntax, but read only 8 bits of it
    if syntax.is_compressed and not plugins:
        raise InputError(f"{name} is compressed as {syntax.name}. Run: pip install 'pylibjpeg[all]'")
    stored = pydicom.pixels.pixel_array(header, index=0)
    return stored.astype(stored.dtype.newbyteorder("="), copy=False)


def _grey(stored: np.ndarray, header: Any) -> np.ndarray:
    inverted = (
        header.PhotometricInterpretation == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"
    )
    values = _rescaled(stored, header)
    shown = _windowed(values, header)
    if shown is None and values.dtype == np.uint8:
        shown = stretched(values, 0, 2 ** min(header.BitsStored, 8) - 1)
    if shown is not None:
        return 255 - shown if inverted else shown
    if inverted:  # within the stored range, so that files of both kinds can share a scale
        unsigned = stored.dtype.kind == "u"
        ends = np.array([0, 2**header.BitsStored - 1] if unsigned else [-1, 0])
        values = _rescaled(ends, header).sum(dtype=float) - values
    return np.where(_is_padding(stored, header), np.nan, values).astype(np.float32)


def _frame_settings(header: Any, group: str) -> Any:
    """Return the first frame's functional group in an enhanced file. Other files have its tags at the top."""
    for sequence in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if (frames := header.get(sequence)) and (items := frames[0].get(group)):
            return items[0]
    return header


def _rescaled(stored: np.ndarray, header: Any) -> np.ndarray:
    """Return the values in the modality's units, such as Hounsfield's (DICOM PS3.3 C.11.1)."""
    settings = _frame_settings(header, "PixelValueTransformationSequence")
    if tables := settings.get("ModalityLUTSequence"):
        return _looked_up(stored, tables[0].LUTDescriptor, tables[0].LUTData, header).astype(float)
    if settings.get("RescaleSlope") is None or settings.get("RescaleIntercept") is None:
        return stored
    return stored * float(settings.RescaleSlope) + float(settings.RescaleIntercept)


def _windowed(values: np.ndarray, header: Any) -> np.ndarray | None:
    """Apply the file's first window (DICOM PS3.3 C.11.2), or else its lookup table, if it has either."""
    settings = _frame_settings(header, "FrameVOILUTSequence")
    if settings.get("WindowCenter") is None or not settings.get("WindowWidth"):
        if not (tables := settings.get("VOILUTSequence")):
            return None
        descriptor = tables[0].LUTDescriptor
        return stretched(_looked_up(values, descriptor, tables[0].LUTData, header), 0, 2 ** descriptor[2] - 1)
    centre, width = (float(np.ravel(value)[0]) for value in (settings.WindowCenter, settings.WindowWidth))
    function = settings.get("VOILUTFunction")
    if function == "SIGMOID":
        return stretched(np.tanh(2 * (values - centre) / width), -1, 1)
    return stretched(values, centre - width / 2, centre + width / 2 - (function != "LINEAR_EXACT"))


def _looked_up(values: np.ndarray, descriptor: Any, entries: Any, header: Any) -> np.ndarray:
    """Apply a lookup table. pydicom's functions wrap the index at 256 where the entries have 8 bits."""
    length, first = descriptor[0] or 2**16, descriptor[1]
    if isinstance(entries, bytes):
        word = "<u2" if header.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        entries = np.frombuffer(entries, word if len(entries) >= 2 * length else np.uint8)
    table = np.array(entries, np.uint16, ndmin=1)
    if len(table) < length:  # two 8-bit entries to a word
        table = table.astype("<u2").view(np.uint8)
    return table[(values.astype(np.int64) - first).clip(0, length - 1)]


def _palette_colours(stored: np.ndarray, header: Any) -> np.ndarray:
    if "RedPaletteColorLookupTableData" not in header:  # a segmented table
        return load_pydicom().pixels.apply_color_lut(stored, header)[..., :3]
    descriptor = header.RedPaletteColorLookupTableDescriptor
    tables = (header[f"{colour}PaletteColorLookupTableData"].value for colour in ("Red", "Green", "Blue"))
    return np.dstack([_looked_up(stored, descriptor, table, header) for table in tables])


def _is_padding(stored: np.ndarray, header: Any) -> np.ndarray:
    """Return where the frame is filled out around the picture (DICOM PS3.3 C.7.5.1.1.2)."""
    ends = [header.get(tag) for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # The cast is for signed pixels whose padding value was written as unsigned.
    padding = np.array([end for end in ends if end is not None]).astype(stored.dtype)
    if not padding.size:
        return np.zeros(stored.shape, bool)
    return (stored >= padding.min()) & (stored <= padding.max())
