"""Reading other frameworks' weights files as plain arrays. No code in a file is ever run."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Return a file's tensors under the file's own names."""
    return load_file(path)
