"""Stopping in good order on Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def catch_stop_signals(on_signal: Callable[[], object] = lambda: None) -> Iterator[threading.Event]:
    """An event that Ctrl-C and SIGTERM set, in place of ending the process. Only the main thread gets signals."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        stop.set()
        on_signal()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
