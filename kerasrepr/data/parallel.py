"""Work on images in threads. OpenCV, Pillow and hashlib all release the interpreter lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from kerasrepr.machine import cores

T = TypeVar("T")
R = TypeVar("R")


def threaded_map(
    function: Callable[[T], R], items: Iterable[T], chunk: int = 1, workers: int = 0
) -> Iterator[R]:
    """Yield `function(item)` in order, only a few chunks ahead, so that memory stays constant."""
    workers, remaining = workers or cores(), iter(items)
    pending: deque[Future[list[R]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        while part := list(islice(remaining, chunk)):
            pending.append(pool.submit(list, map(function, part)))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
