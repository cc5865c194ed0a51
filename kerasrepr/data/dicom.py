"""DICOM files, through pydicom: the picture as a viewer shows it, and the patient as a group."""

import hashlib
import io
import logging
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from kerasrepr.data.decode.samples import check_size, eight_bit, stretched
from kerasrepr.data.imageset import ImageSet, texts
from kerasrepr.errors import InputError, require

logger = logging.getLogger(__name__)


def _pydicom() -> ModuleType:
    return require("pydicom", "dicom", "Reading DICOM")


def decode(data: bytes, name: str) -> np.ndarray:
    """Return the first frame as uint8, grey or RGB."""
    pydicom = _pydicom()
    header = pydicom.dcmread(io.BytesIO(data))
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


def _windowed(values: np.ndarray, header: Any) -> np.ndarray:
    """Apply the file's first window (DICOM PS3.3 C.11.2), or else its lookup table."""
    if header.get("WindowCenter") is None or not header.get("WindowWidth"):
        if header.get("VOILUTSequence"):
            top = 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
            return stretched(_pydicom().pixels.apply_voi(values.astype(np.int32), header), 0, top)
        return values if values.dtype == np.uint8 else stretched(values, values.min(), values.max())
    centre, width = (float(np.ravel(value)[0]) for value in (header.WindowCenter, header.WindowWidth))
    function = header.get("VOILUTFunction")
    if function == "SIGMOID":
        return stretched(np.tanh(2 * (values - centre) / width), -1, 1)
    return stretched(values, centre - width / 2, centre + width / 2 - (function != "LINEAR_EXACT"))


class _Patient(str):
    """A group that reads "patient-1", so that no output can hold an ID. Only `identified` reads `key`."""

    key: str


def with_patients(images: ImageSet, rows: list[int]) -> ImageSet:
    """Group the DICOM files among `rows` by patient. Patients are numbered as they first appear."""
    pydicom = _pydicom()
    groups = texts([""] * len(images))
    patients: dict[str, _Patient] = {}
    for row in rows:
        try:
            header = pydicom.dcmread(images.paths[row], stop_before_pixels=True, specific_tags=["PatientID"])
            identifier = str(header.get("PatientID") or "").strip()
        except Exception:  # the audit names unreadable files
            continue
        if identifier:
            groups[row] = patient = patients.setdefault(identifier, _Patient(f"patient-{len(patients) + 1}"))
            patient.key = f"patient-{hashlib.sha256(identifier.encode()).hexdigest()[:12]}"
    if len(patients) < 2:
        logger.warning("The DICOM files do not tell patients apart. A table with a `group` column can.")
        return images
    return replace(images, groups=groups)


def identified(images: ImageSet) -> ImageSet:
    """Return the set with groups that mean the same in every source. Never write these anywhere.

    A DICOM patient's is a hash of the ID, which can be guessed from it.
    """
    if images.groups is None:
        return images
    keys = texts(group.key if isinstance(group, _Patient) else group for group in images.groups)
    return replace(images, groups=keys)
