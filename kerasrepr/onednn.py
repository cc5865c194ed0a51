"""oneDNN, which holds TensorFlow's quick kernels for x86 processors: turning it on, and its two slow spots.

Without AVX-512, oneDNN leaves two kinds of convolution to reference kernels that are hundreds of times
slower: float32 on a single image unless the kernel is a constant, and the kernel's gradient on a feature map
that is smaller than the kernel.
"""

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

SWITCH = "TF_ENABLE_ONEDNN_OPTS"

_ON_BY_DEFAULT = frozenset(["avx512_vnni", "avx512_bf16", "avx_vnni", "amx_tile"])
_BFLOAT16 = frozenset(["avx512_bf16", "amx_bf16"])
_portable = ContextVar("portable", default=False)


@functools.cache
def _processor_flags() -> frozenset[str]:
    """Return what Linux says that the processor can do. Other systems give nothing."""
    listing = Path("/proc/cpuinfo")
    return frozenset(listing.read_text().split() if listing.exists() else ())


def _usable_flags() -> frozenset[str]:
    """Return the flags that oneDNN may use under `ONEDNN_MAX_CPU_ISA`."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    if limit in ("AVX512_CORE", "AVX512_CORE_VNNI"):
        return _processor_flags() - _BFLOAT16
    if limit in ("SSE41", "AVX") or limit.startswith("AVX2"):
        return _processor_flags() - _BFLOAT16 - {"avx512vl"}
    return _processor_flags()


def is_on() -> bool:
    if setting := os.environ.get(SWITCH):
        return setting.lower() in ("1", "true")
    return platform.machine() == "AMD64" or not _ON_BY_DEFAULT.isdisjoint(_processor_flags())  # Windows


def is_overlooked() -> bool:
    """Return whether TensorFlow leaves oneDNN off although it would help, and nobody has chosen that."""
    return SWITCH not in os.environ and not is_on() and "avx2" in _processor_flags()


def turn_on() -> None:
    """Ask for oneDNN where it is overlooked, unless TensorFlow is loaded and so has already decided."""
    if is_overlooked() and "tensorflow" not in sys.modules:
        os.environ[SWITCH] = "1"


def computes_bfloat16() -> bool:
    """Return whether bfloat16 is native here. Otherwise it is several times slower than float32."""
    return is_on() and not _BFLOAT16.isdisjoint(_usable_flags())


def has_slow_spots() -> bool:
    return is_on() and "avx512vl" not in _usable_flags()


@contextmanager
def portable() -> Iterator[None]:
    """Inside this block, graphs are traced without the detours that suit only this processor."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def with_detours(convolution: Callable[..., Any]) -> Callable[..., Any]:
    """Return `tf.nn.convolution` with the same results, but with a way around each slow spot."""
    import tensorflow as tf

    @functools.wraps(convolution)
    def convolve(
        input: Any,
        filters: Any,
        strides: Any = None,
        padding: Any = "VALID",
        data_format: str | None = None,
        dilations: Any = None,
        name: str | None = None,
    ) -> Any:
        x, kernel = tf.convert_to_tensor(input), tf.convert_to_tensor(filters)
        if _portable.get() or not x.shape.rank == kernel.shape.rank == 4 or data_format == "NCHW":
            return convolution(x, kernel, strides, padding, data_format, dilations, name)
        sides = list(zip(x.shape[1:3], kernel.shape[:2], strict=True))
        tiny = any(side and reach and side < reach for side, reach in sides)
        if tiny and padding == "SAME" and _all_ones(strides) and _all_ones(dilations):
            margins = [((reach - 1) // 2, reach // 2) for _, reach in sides]
            x, padding = tf.pad(x, [(0, 0), *margins, (0, 0)]), "VALID"
        if x.shape[0] == 1:
            return convolution(tf.concat([x, x], 0), kernel, strides, padding, None, dilations, name)[:1]
        return convolution(x, kernel, strides, padding, None, dilations, name)

    return convolve


def _all_ones(steps: Any) -> bool:
    return steps in (None, 1) or (not isinstance(steps, int) and set(steps) == {1})
