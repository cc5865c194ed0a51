"""Reading other frameworks' weights files as plain arrays. No code in a file is ever run."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from kerasrepr.errors import InputError, require
from kerasrepr.weights.pytorch import read_pytorch

STATE_DICTS = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")
SUFFIXES = (*STATE_DICTS, ".onnx")


def read_tensors(path: Path, architecture: str) -> dict[str, np.ndarray]:
    """Return the tensors of a file with one of `SUFFIXES`, under the file's own names."""
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        require("onnx", "onnx", f"Reading {path.name}")
    try:
        if suffix == ".onnx":
            return _read_onnx(path, architecture)
        return load_file(path) if suffix == ".safetensors" else read_pytorch(path)
    except InputError as error:
        raise InputError(f"Cannot use {path}: {error}.") from None
    except PermissionError:
        raise
    except Exception as error:  # a parser fed damaged bytes can raise anything
        raise InputError(f"{path} is damaged, or is not a weights file ({error}). Get it again.") from error


def _read_onnx(path: Path, architecture: str) -> dict[str, np.ndarray]:
    import onnx

    graph = onnx.load(path).graph
    # The two forms have the same tensors, so only the order of their layers tells them apart.
    first = next((node.op_type for node in graph.node if node.op_type in ("LRN", "MaxPool")), None)
    form = "alexnet" if first == "LRN" else "caffenet"
    if architecture in ("alexnet", "caffenet") and form != architecture:
        raise InputError(f"its layers are not in {architecture}'s order. Try {form}")
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
