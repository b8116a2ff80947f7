"""Loading TensorFlow with our defaults, and without its start-up messages."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

log = logging.getLogger(__name__)

_own_process = False


def claim_process() -> None:
    """Declare that only tfdefect's own code will use TensorFlow in this process, which allows a faster set-up."""
    global _own_process
    _own_process = True


def start_tensorflow() -> None:
    """Import TensorFlow. Set TF_CPP_MIN_LOG_LEVEL=0 to see everything that it has to say."""
    if "tensorflow" in sys.modules:
        return
    from tfdefect.cpu import choose_onednn  # NumPy is slow to import

    if cache := os.environ.get("TFDEFECT_XLA_CACHE"):
        from tfdefect.compile_cache import use_compile_cache

        use_compile_cache(Path(cache))
    os.environ["KERAS_BACKEND"] = "tensorflow"
    choose_onednn(own_process=_own_process)
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    log.info("Loading TensorFlow.")
    with muted():
        import_module("tensorflow").get_logger().setLevel("ERROR" if quiet else "INFO")


@contextmanager
def muted() -> Iterator[None]:
    """Drop what TensorFlow and the converters write to standard error from C++, where no log level applies."""
    saved = os.dup(2)
    try:
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep a GPU from rounding float32 products to TF32, which alone would make two equal networks disagree."""
    settings = import_module("tensorflow").config.experimental
    before = settings.tensor_float_32_execution_enabled()
    settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        settings.enable_tensor_float_32_execution(before)
