"""TIFF. Pillow reads ordinary pictures, and tifffile the deep samples and bands that Pillow misreads."""

import io

import cv2
import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT

from kerasrepr.data.decode import general
from kerasrepr.data.decode.limits import check_size
from kerasrepr.data.decode.samples import eight_bit
from kerasrepr.errors import InputError

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_ORIENTATION_TAG, _NO_DATA_TAG = 274, 42113


def read(data: bytes, name: str) -> np.ndarray:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        check_size(page.imagelength, page.imagewidth, name)
        if _is_ordinary(page):
            return general.read(data, name)
        alpha = any(extra in _ALPHA for extra in page.extrasamples)
        colours = 3 if page.photometric == PHOTOMETRIC.RGB else page.samplesperpixel - alpha
        if colours not in (1, 3) or page.samplesperpixel > 4:
            raise InputError(f"{name} has {page.samplesperpixel} bands. Save one or three of them.")
        if page.imagedepth > 1:
            raise InputError(f"{name} is a volume of {page.imagedepth} slices. Save one of them.")
        bands = _bands(page, data, name)
        samples = bands[..., :colours]
        if samples.dtype.kind != "u" and (no_data := page.tags.valueof(_NO_DATA_TAG)):
            samples = np.where(samples == float(no_data), np.nan, samples)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        samples = 1 - samples if samples.dtype.kind == "f" else ~samples
    if alpha:
        samples = _over_white(samples, bands[..., -1:], EXTRASAMPLE.ASSOCALPHA in page.extrasamples)
    return np.ascontiguousarray(samples[..., 0] if colours == 1 else samples)


def _is_ordinary(page: tifffile.TiffPage) -> bool:
    if page.photometric not in (*_GREY, PHOTOMETRIC.RGB):  # a palette, inks or YCbCr
        return True
    shallow = np.max(page.bitspersample) <= 8 and page.sampleformat == SAMPLEFORMAT.UINT
    return bool(shallow and (page.photometric == PHOTOMETRIC.RGB or page.samplesperpixel <= 2))


def _bands(page: tifffile.TiffPage, data: bytes, name: str) -> np.ndarray:
    """Return the upright samples, with the bands last."""
    try:
        stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes, height, width, interleaved bands
    except (ValueError, NotImplementedError, ImportError) as error:
        if "imagecodecs" not in str(error):
            raise
        return _bands_by_opencv(page, data, name)
    return _upright(np.concatenate(stored, axis=-1), page.tags.valueof(_ORIENTATION_TAG, 1))


def _bands_by_opencv(page: tifffile.TiffPage, data: bytes, name: str) -> np.ndarray:
    """OpenCV has the codecs that tifffile lacks, such as LZW, but knows only grey and interleaved RGB."""
    if page.samplesperpixel == 1:
        return general.with_opencv(data, cv2.IMREAD_UNCHANGED)[..., None]
    if page.photometric == PHOTOMETRIC.RGB and page.planarconfig == PLANARCONFIG.CONTIG:
        return general.with_opencv(data, cv2.IMREAD_UNCHANGED)[..., [2, 1, 0, 3][: page.samplesperpixel]]
    raise InputError(f"{name} is a TIFF whose compressed bands need a codec. Run: pip install imagecodecs")


def _upright(image: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    return image[::-1] if orientation in (3, 4, 7, 8) else image


def _over_white(samples: np.ndarray, alpha: np.ndarray, premultiplied: bool) -> np.ndarray:
    opacity = (alpha / (1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max)).clip(0, 1)
    if alpha.min() == alpha.max() > 0:  # opaque, at whatever depth the samples have
        return samples
    colour = eight_bit(samples) * (1 if premultiplied else opacity)
    return np.rint(colour + 255 * (1 - opacity)).clip(0, 255).astype(np.uint8)
