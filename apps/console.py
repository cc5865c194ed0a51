"""The terminal: results go to stdout; progress and remarks go to stderr."""

import gc
import importlib
import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from kerasrepr import progress

LOG_EVERY = 30
"""Seconds between progress lines when stderr is not a terminal."""


def _console(stderr: bool) -> Console:
    # Class names and paths are the user's text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(content: Any) -> None:
    click.echo(json.dumps(content, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table on stdout. Piped, it is never folded or cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console = _console(stderr=False)
    if not console.is_terminal:
        console.width = 10_000
    console.print(table)


def start_keras() -> None:
    """Import Keras without the backend's start-up noise. Call it before importing the library's models."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "keras" in sys.modules:
        return
    gc.disable()  # Keras's modules live until exit, and collecting among them takes longer than a small job
    # TensorFlow's first lines are written from C++, before it reads its log level.
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), 2)
        try:
            importlib.import_module("kerasrepr.tuning")
            importlib.import_module("kerasrepr.models.precision").gpus()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            gc.freeze()
            gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


def start_for(*models: str, support: object = None) -> None:
    """Start Keras, unless the models are exports, which run without it."""
    from kerasrepr.records.exports import find_export

    if support or not all(map(find_export, models)):
        start_keras()


class _Remarks(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        self.console.print("Warning: " * warning + record.getMessage(), style="yellow" if warning else None)


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's remarks and progress on stderr."""
    console = _console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=3,
    )

    @contextmanager
    def as_bar(description: str, total: int) -> Iterator[progress.Update]:
        bars.start()
        job = bars.add_task(description, total=total, remark="")
        try:
            yield lambda done, remark: bars.update(job, completed=done, remark=remark)
        finally:
            bars.remove_task(job)
            if not bars.tasks:
                bars.stop()

    @contextmanager
    def as_lines(description: str, total: int) -> Iterator[progress.Update]:
        started = printed = time.monotonic()

        def update(done: int, remark: str) -> None:
            nonlocal printed
            if done and (now := time.monotonic()) - printed >= LOG_EVERY:
                left = timedelta(seconds=round((now - started) * (total - done) / done))
                console.print(f"{description}: {done / total:.0%}, {left} left  {remark}".rstrip())
                printed = now

        yield update

    logger, handler = logging.getLogger("kerasrepr"), _Remarks(console)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        with progress.shown_by(as_bar if sys.stderr.isatty() else as_lines):
            yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
        if bars.tasks:
            bars.stop()
