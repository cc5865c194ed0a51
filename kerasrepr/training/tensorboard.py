"""A run's history as TensorBoard events, on any backend."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from kerasrepr.errors import require


def scalar_logger(folder: Path) -> Callable[[Mapping[str, float]], None]:
    """Return a function that logs one row of history."""
    summary = require("tensorboard.summary", "tensorboard", "--tensorboard")

    def log(row: Mapping[str, float]) -> None:
        with closing(summary.Writer(str(folder))) as writer:
            for name, value in row.items():
                if name != "step":
                    writer.add_scalar(name, value, int(row["step"]))

    return log
