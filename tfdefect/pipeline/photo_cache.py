"""Decoded photos, kept so that training does not decode one afresh for each crop."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import IO

import numpy as np

from tfdefect.cache import cache_folder

DISK_SHARE = 0.5  # of the free space, at most


class PhotoCache:
    """Holds uint8 [H,W,3] arrays in memory and, past `memory_bytes`, in a temporary file. Safe across threads.

    Nothing is evicted: under a shuffle, one photo is as likely to be wanted next as another.
    """

    def __init__(self, memory_bytes: int) -> None:
        self._arrays: dict[Hashable, np.ndarray] = {}
        self._on_disk: dict[Hashable, tuple[int, int]] = {}  # offset in the file, and width
        self._free_memory, self._free_disk = memory_bytes, 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def rows(self, key: Hashable, load: Callable[[], np.ndarray], top: int, bottom: int) -> np.ndarray:
        """Those rows, which must exist, of the array that `load` gives."""
        if key in self._arrays:
            return self._arrays[key][top:bottom]
        if key in self._on_disk and self._file:
            offset, width = self._on_disk[key]
            with self._lock:
                self._file.seek(offset + top * width * 3)
                return np.frombuffer(self._file.read((bottom - top) * width * 3), np.uint8).reshape(-1, width, 3)
        pixels = load()
        with self._lock:
            if pixels.nbytes <= self._free_memory:
                self._arrays[key] = pixels
                self._free_memory -= pixels.nbytes
            elif self._free_disk >= 0:
                self._spill(key, pixels)
        return pixels[top:bottom]

    def _spill(self, key: Hashable, pixels: np.ndarray) -> None:
        try:
            if self._file is None:  # not in the system's temporary folder, which may be memory
                cache_folder().mkdir(parents=True, exist_ok=True)
                self._free_disk = int(DISK_SHARE * shutil.disk_usage(cache_folder()).free)
                self._file = tempfile.TemporaryFile(dir=cache_folder(), buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._free_disk -= pixels.nbytes
            offset = self._file.seek(0, 2)
            if self._free_disk >= 0 and self._file.write(np.ascontiguousarray(pixels).data) == pixels.nbytes:
                self._on_disk[key] = offset, pixels.shape[1]
        except OSError:  # a full or read-only disk costs only time
            self._free_disk = -1
