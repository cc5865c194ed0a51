"""Reading what `torch.save` writes, without PyTorch and without running the file's code."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

from kerasrepr.errors import InputError


def _tensor(storage: np.ndarray, offset: int, shape: Sequence[int], strides: Sequence[int], *_: Any) -> Any:
    size = storage.itemsize  # NumPy refuses a view that reaches outside its buffer
    return np.ndarray(
        shape, storage.dtype, storage.view("u1"), offset * size, [step * size for step in strides]
    )


class _Ignored:
    """Stands in for the settings that training scripts keep beside the weights."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


_SETTINGS = (
    ("argparse", "Namespace"),
    ("pathlib", "PosixPath"),
    ("pathlib", "WindowsPath"),
    ("pathlib._local", "PosixPath"),  # Python 3.13
    ("pathlib._local", "WindowsPath"),
    ("torch", "device"),
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy._core.multiarray", "scalar"),
    ("_codecs", "encode"),
)
_WRAPPERS = ("state_dict", "model_state_dict", "model", "teacher")
_DTYPES: dict[str, Any] = {
    "BFloat16Storage": ml_dtypes.bfloat16,
    "HalfStorage": "<f2",
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "ByteStorage": "u1",
    "LongStorage": "<i8",
}
_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor"): _tensor,  # before PyTorch 0.4, as in torchvision's VGGs
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
    **{("torch", name): name for name in _DTYPES},
    **dict.fromkeys(_SETTINGS, _Ignored),
}


class _Unpickler(pickle.Unpickler):
    """Builds containers and arrays, and nothing else. `storage` takes a key, a dtype and a length."""

    def __init__(self, file: IO[bytes], storage: Callable[[str, str, int], np.ndarray]) -> None:
        super().__init__(file)
        self.storage = storage

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise InputError(
                f"it holds a {module}.{name} as well as tensors, and code in a file is never run. "
                "Save the model's state_dict() alone"
            )
        return _ALLOWED[module, name]

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, kind, key, _, length, *_ = identity
        return self.storage(key, _DTYPES[kind], length)


def read_pytorch(path: Path) -> dict[str, np.ndarray]:
    """Return a state dict, which may sit inside a training checkpoint."""
    state = _read_archive(path) if zipfile.is_zipfile(path) else _read_stream(path)
    state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), dict)), state)
    return {name: value for name, value in state.items() if isinstance(value, np.ndarray)}


def _read_archive(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as file:
            return _Unpickler(
                file, lambda key, dtype, _: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)
            ).load()


def _read_stream(path: Path) -> Any:
    """The format before PyTorch 1.6: five pickles, and then each storage's length and bytes."""
    storages: dict[str, np.ndarray] = {}
    with path.open("rb") as file:
        *_, state, keys = (
            _Unpickler(
                file, lambda key, dtype, length: storages.setdefault(key, np.empty(length, dtype))
            ).load()
            for _ in range(5)
        )
        for key in keys:
            file.seek(8, 1)
            if file.readinto(storages[key].view("u1").data) != storages[key].nbytes:
                raise EOFError("it ends early")
    return state
