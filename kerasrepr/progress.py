"""Progress of long jobs. The library reports it here; a notebook shows it, and so may any program.

Remarks that are not progress go to the `kerasrepr` logger.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from kerasrepr import notebook

T = TypeVar("T")

Update = Callable[[int, str], None]
"""Takes the units done so far and a remark, such as the current loss."""

Display = Callable[[str, int], AbstractContextManager[Update]]
"""Takes a job's description and its total units, and shows it while the context lasts."""

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the progress of every job inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def task(description: str, total: int) -> AbstractContextManager[Update]:
    """Open a job of `total` units."""
    display = _display.get() or (notebook.bar if notebook.is_running() else None)
    return display(description, total) if display else nullcontext(lambda done, remark: None)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`, each as one unit of a job."""
    with task(description, total) as update:
        for done, item in enumerate(items, start=1):
            yield item
            update(done, "")
