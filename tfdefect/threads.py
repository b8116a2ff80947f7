"""Mapping in threads, a bounded number of items ahead, so that decoding overlaps other work."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import Any

from tqdm import tqdm

from tfdefect.cpu import CORES

WORKERS = min(4, CORES)  # each holds one decoded photo
_END: Any = object()


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS, ahead: int = 0
) -> Generator[Result]:
    """Like `map`, but while one result is in use, up to `ahead` more are being made (default: one a worker)."""
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > (ahead or workers):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def map_with_progress[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str, workers: int = 0
) -> list[Result]:
    """`function` of each photo, for results that are small, with a progress bar if that takes long."""
    results = parallel_map(function, items, workers or min(8, CORES), ahead=256)
    return list(tqdm(results, description, len(items), False, unit="photo", delay=2, disable=None))


def prefetch[Item](items: Iterable[Item]) -> Generator[Item]:
    """The same items, each made in a thread while the one before is in use."""
    for item in parallel_map(lambda iterator: next(iterator, _END), repeat(iter(items)), workers=1):
        if item is _END:
            return
        yield item
