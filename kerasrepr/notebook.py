"""Jupyter: results as tables and pictures, progress bars and remarks. Elsewhere this shows nothing."""

import base64
import html
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kerasrepr.errors import require

REDRAW_SECONDS = 0.5
"""A job that ends sooner never shows a bar."""

MOST_ROWS = 30


def is_running() -> bool:
    """Return whether this process is a notebook's kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def frame(content: Any) -> Any:
    """Return a pandas DataFrame of columns by name, or of rows that are dictionaries."""
    return require("pandas", "notebook", "to_frame()").DataFrame(content)


def drawn(draw: Callable[[Path], object]) -> bytes:
    """Return the PNG file that `draw` writes to the path that it is given."""
    with tempfile.TemporaryDirectory() as folder:
        draw(path := Path(folder, "picture.png"))
        return path.read_bytes()


class Displayed:
    """A result that a notebook shows as a table and its pictures."""

    __slots__ = ()

    def to_frame(self) -> Any:
        """Return the result as a pandas DataFrame."""
        raise NotImplementedError

    def _summary_frame(self) -> Any:
        """Return the table to show, where `to_frame` has too much."""
        return self.to_frame()

    def _pictures(self) -> Iterable[bytes]:
        """Return the PNG files to show under the table."""
        return ()

    def _repr_html_(self) -> str | None:
        if find_spec("pandas") is None:
            return None
        table = self._summary_frame().to_html(
            index=False, max_rows=MOST_ROWS, max_cols=20, float_format="{:.4g}".format, na_rep="", border=0
        )
        return _as_text(table + "".join(map(image_tag, self._pictures())))


def image_tag(png: bytes) -> str:
    content = base64.b64encode(png).decode()
    return f'<img style="max-width: min(100%, 40em)" src="data:image/png;base64,{content}">'


def _as_text(markup: str) -> str:
    """Keep Jupyter from setting what lies between two dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


@contextmanager
def bar(description: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Show a job's progress in the running cell, and clear it afterwards. It needs no widgets."""
    from IPython.display import HTML, DisplayHandle

    handle, shown = DisplayHandle(), False
    started = redrawn = time.monotonic()

    def update(done: int, remark: str) -> None:
        nonlocal redrawn, shown
        if not done or (now := time.monotonic()) - redrawn < REDRAW_SECONDS:
            return
        minutes, seconds = divmod(round((now - started) * max(total - done, 0) / done), 60)
        line = (
            f'{html.escape(description)} <progress value="{done}" max="{total}"></progress> '
            f"{minutes}:{seconds:02} left {html.escape(remark)}"
        )
        (handle.update if shown else handle.display)(HTML(_as_text(line)))
        redrawn, shown = now, True

    try:
        yield update
    finally:
        if shown:
            handle.update(HTML(""))


def show_remarks(logger: logging.Logger) -> None:
    """In a notebook, write a logger's remarks into the running cell, unless logging has been set up."""
    if is_running():
        logger.addHandler(_Remarks())
        logger.setLevel(logger.level or logging.INFO)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
            stream.write(f"{record.getMessage()}\n")
