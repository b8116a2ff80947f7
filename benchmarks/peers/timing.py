"""The one stopwatch of every benchmark. Only the standard library, so that each peer's environment can import it."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

ROUNDS = 5


def seconds_per_call(work: Callable[[], object], seconds: float, finish: Callable[[], object] = lambda: None) -> float:
    """The median of five rounds that take about `seconds` in all. `finish` waits for a device's queued work."""

    def timed_round(calls: int) -> float:
        finish()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        finish()
        return (time.perf_counter() - start) / calls

    calls = max(1, round(seconds / ROUNDS / timed_round(1)))
    return statistics.median(timed_round(calls) for _ in range(ROUNDS))
