"""Work on images in threads. OpenCV, Pillow and hashlib all release the interpreter lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from kerasrepr.machine import cores

T = TypeVar("T")
R = TypeVar("R")


def threaded_map(
    function: Callable[[T], R], items: Iterable[T], chunk: int = 1, workers: int = 0
) -> Iterator[R]:
    """Yield `function(item)` in order, only a few chunks ahead, so that memory stays constant."""
    remaining = iter(items)
    if len(first := list(islice(remaining, 2))) < 2:  # starting threads would take longer than a small image
        yield from map(function, first)
        return
    workers, remaining = workers or cores(), chain(first, remaining)
    pending: deque[Future[list[R]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        while part := list(islice(remaining, chunk)):
            pending.append(pool.submit(list, map(function, part)))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
