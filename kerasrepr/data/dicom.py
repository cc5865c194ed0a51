"""The patients of DICOM files, as groups."""

import hashlib
import io
import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kerasrepr.data.decode.dicom import load_pydicom
from kerasrepr.data.decode.formats import format_of
from kerasrepr.data.imageset import ImageSet, texts
from kerasrepr.data.sources.folders import PICTURES, SUFFIXES, format_in
from kerasrepr.data.sources.names import Paths

logger = logging.getLogger(__name__)


class _Patient(str):
    """A group that reads "patient-1", so that no output can hold an ID. Only `identified` reads `key`."""

    key: str


def _is_dicom(path: str) -> bool:
    try:
        return path.lower().endswith(SUFFIXES) or format_in(path) == "dicom"
    except OSError:  # the audit names unreadable files
        return False


def with_patients(images: ImageSet) -> ImageSet:
    """Group the DICOM files by patient, unless the set has groups."""
    return images if images.groups is not None else replace(images, groups=patients_of(images.paths))


def patients_of(paths: Paths, read: Callable[[str], bytes] | None = None) -> np.ndarray | None:
    """Return each file's patient, if there are DICOM files of several. They are numbered as they appear.

    Args:
        read: Returns the bytes behind a path, where those are not on disk.
    """

    def is_dicom(path: str) -> bool:
        if read:
            return format_of(read(path)) == "dicom"
        return not path.lower().endswith(PICTURES) and _is_dicom(path)

    rows = [row for row, path in enumerate(paths) if is_dicom(path)]
    if not rows:
        return None
    pydicom = load_pydicom()
    groups = texts([""] * len(paths))
    patients: dict[str, _Patient] = {}
    for row in rows:
        try:
            file = io.BytesIO(read(paths[row])) if read else paths[row]
            header = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=["PatientID"])
            identifier = str(header.get("PatientID") or "").strip()
        except Exception:  # the audit names unreadable files
            continue
        if identifier:
            groups[row] = patient = patients.setdefault(identifier, _Patient(f"patient-{len(patients) + 1}"))
            patient.key = f"patient-{hashlib.sha256(identifier.encode()).hexdigest()[:12]}"
    if len(patients) < 2:
        logger.warning("The DICOM files do not tell patients apart. A table with a `group` column can.")
        return None
    return groups


def identified(images: ImageSet) -> ImageSet:
    """Return the set with groups that mean the same in every source. Never write these anywhere.

    A DICOM patient's is a hash of the ID, which can be guessed from it.
    """
    if images.groups is None:
        return images
    keys = texts(group.key if isinstance(group, _Patient) else group for group in images.groups)
    return replace(images, groups=keys)
