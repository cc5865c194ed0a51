"""The PH2 dermoscopy set as downloaded (Mendonça et al., 2013)."""

from pathlib import Path

from kerasrepr.data.imageset import ImageSet, texts
from kerasrepr.errors import InputError

_INDEX, _IMAGES = "PH2_dataset.txt", "PH2 Dataset images"
_DIAGNOSES = {"0": "common nevus", "1": "atypical nevus", "2": "melanoma"}


def matches(root: Path) -> bool:
    return (root / _INDEX).is_file() and (root / _IMAGES).is_dir()


def load(root: Path) -> ImageSet:
    """Label each lesion by its clinical diagnosis."""
    paths, masks, names = [], [], []
    for number, line in enumerate((root / _INDEX).read_text(encoding="latin-1").splitlines(), start=1):
        cells = [cell.strip() for cell in line.split("||")[1:]]
        if not cells or not cells[0].startswith("IMD"):
            continue
        if len(cells) < 3 or cells[2] not in _DIAGNOSES:
            raise InputError(f"{root / _INDEX}, line {number}: the clinical diagnosis is not 0, 1 or 2.")
        lesion = cells[0]
        paths.append(str(root / _IMAGES / lesion / f"{lesion}_Dermoscopic_Image" / f"{lesion}.bmp"))
        masks.append(str(root / _IMAGES / lesion / f"{lesion}_lesion" / f"{lesion}_lesion.bmp"))
        names.append(_DIAGNOSES[cells[2]])
    return ImageSet.from_names(str(root), paths, names, masks=texts(masks))
