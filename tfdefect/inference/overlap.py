"""Reading ahead in threads, by a bounded amount, so that decoding overlaps inference."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Those that this process may use; in a container there can be far fewer than the machine has.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(4, CORES)  # each holds one decoded photo
_END: Any = object()


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS
) -> Generator[Result, None, None]:
    """Like `map`, but up to `workers` further items are being worked on while one is in use."""
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def one_ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items, each made in a thread while the one before is in use."""
    for item in map_ahead(lambda iterator: next(iterator, _END), repeat(iter(items)), workers=1):
        if item is _END:
            return
        yield item
