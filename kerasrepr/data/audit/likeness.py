"""Whether two 32x32 grey thumbnails, in float32, show one picture or only look alike.

Two digits or two X-rays can have outlines as close as those of two video frames. So matching outlines
make only look-alikes. Copies also share a fine texture, or differ nowhere.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

SIDE = 32

MAX_SHIFT = 4
"""In a thumbnail's pixels."""

SAME_OUTLINE = 0.9
"""Two images look alike if their outlines correlate above this at the best shift."""

ALIKE_OUTLINE, ALIKE, SHARP = 0.7, 0.955, 4.5
"""Less will do if the thumbnails correlate above `ALIKE`, or the best shift stands out by `SHARP`.

The filter that makes a thumbnail moves its correlations by about 0.01, so 0.955 here covers 0.97 elsewhere.
"""

QUIET, SAME_GRAIN, SHARPEST = 0.4, 0.35, 6
"""Textures match if their best shift stands out by `SHARPEST`. `SHARP` will do if they also correlate above
`SAME_GRAIN` in the `QUIET` share of each image, between its edges, where noise over one template would not.
"""

SHARPEST_TURNED = 7
"""Replaces `SHARPEST` for a turned pair, since the crisp edges of a left and a right arrow reach that."""

BLOCKY = 0.6
"""An image in which this share of pixels equal their neighbours has no texture, only a grid."""

MAX_RESIDUE = 0.18
"""Nothing differs if no spot of two aligned thumbnails is further apart than this share of their contrast."""

SOME_DETAIL, SAME_DETAIL, MAX_TONED_RESIDUE = 0.6, 0.85, 1 / 3
"""A tone curve is tried on pairs whose textures correlate above `SOME_DETAIL` where they lie. Thumbnails blur
the edges of clipped highlights, which no curve undoes, so above `SAME_DETAIL` this larger residue will do.
"""

TWO_TONE, SAME_DRAWING = 0.95, 0.99
"""A drawing has this share of its pixels near its darkest or lightest level. Two circles are one another
shifted, so drawings are copies only if their thumbnails correlate above `SAME_DRAWING` where they lie.
"""

_PIXELS = np.arange(SIDE)
_SHIFTS = np.arange(-MAX_SHIFT, MAX_SHIFT + 0.5, 0.5)


def _gaussian(centres: np.ndarray, sigma: float) -> np.ndarray:
    """Return the matrix that blurs a line of pixels and samples it at `centres`."""
    weights = np.exp(-0.5 * ((centres[..., None] - _PIXELS) / sigma) ** 2)
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)


_FINE, _NEARBY, _COARSE = (_gaussian(_PIXELS, sigma) for sigma in (0.7, 1, 2))
_SKETCH, _MOVED = _gaussian(np.linspace(5, 26, 7), 2), _gaussian(_PIXELS - _SHIFTS[:, None], 0.7)
_EDGE = np.minimum(_PIXELS, _PIXELS[::-1])
_WINDOW = np.outer(*[np.minimum(_EDGE / 8, 1)] * 2).astype(np.float32)
_OVERLAP = np.ceil(np.abs(_SHIFTS))[:, None] < _EDGE
_DOWN = np.exp(2j * np.pi * np.outer(_SHIFTS, fft.fftfreq(SIDE))).astype(np.complex64)
_ACROSS = (_DOWN[:, : SIDE // 2 + 1] * np.r_[1, [2] * (SIDE // 2 - 1), 1] / SIDE**2).T.astype(np.complex64)


def _blurred(images: np.ndarray, blur: np.ndarray) -> np.ndarray:
    return blur @ images @ blur.T


def _unit(images: np.ndarray) -> np.ndarray:
    """Scale each image so that a dot product is a correlation. A flat one correlates with nothing."""
    centred = images - images.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return centred / np.maximum(np.sqrt(np.einsum("nij,nij->n", centred, centred)), 1)[:, None, None]


def correlation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the correlation of each pair of images, where they lie."""
    return np.einsum("nij,nij->n", _unit(one), _unit(other))


def sketch(grey: np.ndarray) -> np.ndarray:
    """Return 7x7 numbers for each thumbnail, whose dot products say roughly how alike two are."""
    return _unit(_blurred(grey, _SKETCH))


def texture(pixels: np.ndarray) -> np.ndarray:
    """Return the finest detail at one strength everywhere, so that strong edges do not drown the rest."""
    fine = pixels - _blurred(pixels, _FINE)
    return fine / np.sqrt(_blurred(fine**2, _NEARBY) + 0.25)


def _by_shift(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the correlation at every half-pixel shift, by an inverse Fourier transform at those alone."""
    first, second = (fft.rfft2(_unit(images * _WINDOW)) for images in (one, other))
    return (_DOWN @ (first * second.conj()) @ _ACROSS).real


def _stands_out(by_shift: np.ndarray, deviations: np.ndarray | float = SHARP) -> np.ndarray:
    """Edges, ripples and blobs match at many shifts, and two views of one texture at one."""
    return by_shift.max(axis=(1, 2)) > deviations * by_shift.std(axis=(1, 2))


def _is_drawing(grey: np.ndarray) -> np.ndarray:
    low, high = grey.min(axis=(1, 2), keepdims=True), grey.max(axis=(1, 2), keepdims=True)
    return (np.minimum(grey - low, high - grey) <= (high - low) / 8).mean(axis=(1, 2)) > TWO_TONE


def _is_blocky(grey: np.ndarray) -> np.ndarray:
    return np.mean([(np.abs(np.diff(grey, axis=axis)) <= 1).mean(axis=(1, 2)) for axis in (1, 2)], 0) > BLOCKY


def _is_quiet(pixels: np.ndarray) -> np.ndarray:
    energy = _blurred((pixels - _blurred(pixels, _NEARBY)) ** 2, _FINE)
    return energy < np.quantile(energy[:, 4:-4, 4:-4], QUIET, axis=(1, 2), keepdims=True)


def _outlines_by_shift(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return _by_shift(*(_blurred(pixels, _FINE) - _blurred(pixels, _COARSE) for pixels in (one, other)))


def look_alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Say for each pair whether the outlines match."""
    by_shift = _outlines_by_shift(one, other)
    peak = by_shift.max(axis=(1, 2))
    alike = peak > ALIKE_OUTLINE
    one, other = one[alike], other[alike]
    whole = correlation(one, other)
    matching = (peak[alike] > SAME_OUTLINE) | (whole > ALIKE) | _stands_out(by_shift[alike])
    moved = matching & (whole <= SAME_DRAWING)
    matching[moved] = ~(_is_drawing(one[moved]) & _is_drawing(other[moved]))
    alike[alike] = matching
    return alike


def share_texture(one: np.ndarray, other: np.ndarray, sharpest: float = SHARPEST) -> np.ndarray:
    """Say for each pair whether the textures match."""
    first, second = texture(one), texture(other)
    grain = _by_shift(first * _is_quiet(one), second * _is_quiet(other)).max(axis=(1, 2))
    textured = ~(_is_blocky(one) & _is_blocky(other))
    return textured & _stands_out(_by_shift(first, second), np.where(grain > SAME_GRAIN, SHARP, sharpest))


def coincide(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Say for each pair whether it differs only by a shift, brightness, contrast and sharpness."""
    best = _outlines_by_shift(one, other).reshape(len(one), -1).argmax(axis=1)
    down, across = np.divmod(best, len(_SHIFTS))
    inside = (_OVERLAP[down][:, :, None] & _OVERLAP[across][:, None]).reshape(len(one), -1)
    moved = _MOVED[down] @ other @ _MOVED[across].mT
    # The gradients stand for what remains of the shift.
    terms = np.ones_like(moved), moved, _blurred(moved, _FINE), *np.gradient(moved, axis=(1, 2))
    return _explained(one, terms, inside, MAX_RESIDUE)


def differ_in_tone(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Say for each pair whether it differs only by a tone curve, such as gamma or clipped highlights."""
    detail = correlation(texture(one), texture(other))
    if (toned := detail > SOME_DETAIL).any():
        share = np.where(detail[toned] > SAME_DETAIL, MAX_TONED_RESIDUE, MAX_RESIDUE)
        one, other = one[toned], other[toned]
        toned[toned] = _is_toned_from(one, other, share) | _is_toned_from(other, one, share)
    return toned


def _is_toned_from(result: np.ndarray, source: np.ndarray, share: np.ndarray) -> np.ndarray:
    levels = source - source.min(axis=(1, 2), keepdims=True)
    levels /= np.maximum(levels.max(axis=(1, 2), keepdims=True), 1)
    bends = [np.maximum(levels - knee, 0) for knee in (0, 0.2, 0.4, 0.6, 0.8)]
    terms = [_blurred(term, _FINE) for term in (np.ones_like(levels), _blurred(levels, _FINE), *bends)]
    return _explained(result, terms, np.ones((len(result), SIDE**2), bool), share)


def _explained(
    images: np.ndarray, terms: Sequence[np.ndarray], inside: np.ndarray, share: np.ndarray | float
) -> np.ndarray:
    """Say whether the best sum of `terms` is within a share of each image's contrast all over `inside`."""
    basis = np.stack(terms, axis=1, dtype=float).reshape(len(images), len(terms), -1) * inside[:, None]
    target = _blurred(images, _FINE).reshape(len(images), -1, 1)
    weights = np.linalg.solve(basis @ basis.mT + 1e-3 * np.eye(len(terms)), basis @ target)
    residue = np.abs(target - basis.mT @ weights)[..., 0].max(axis=1, where=inside, initial=0)
    return residue < share * target[..., 0].std(axis=1, where=inside)
