"""Telling a file from its namesakes, as cameras reuse names. A job records a `Stamp` with each file's first result."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tfdefect.errors import UserError
from tfdefect.flight.inputs import MediaSource
from tfdefect.media.video import is_video, read_frames

_SAMPLED_FILES, _SAMPLED_BYTES = 100, 32 << 20


class Stamp(NamedTuple):
    """Empty where the file cannot be read."""

    size: str = ""
    times: str = ""  # while these and the size stay the same, the file need not be read again
    content: str = ""  # a digest
    first_frame: str = ""  # of a video, a digest

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*text.split(" "))

    def __str__(self) -> str:
        return " ".join(self)

    def same_content(self, other: Self) -> bool:
        return self.content == other.content if self.content else self == other  # a job of 0.2.0 has no digests

    def may_mend(self, damaged: Self) -> bool:
        """Whether this can be a better copy of a damaged video."""
        return (
            bool(self.first_frame) and self.first_frame == damaged.first_frame and int(self.size) >= int(damaged.size)
        )


def stamp_of(source: MediaSource, earlier: Stamp | None = None) -> Stamp:
    if (path := source.path) is None:
        return Stamp(content=_digest(np.asarray(source.content).tobytes()))
    with suppress(OSError):
        if path.is_file():  # reading a pipe would never end
            stat = path.stat()
            size, times = str(stat.st_size), f"{stat.st_mtime_ns},{stat.st_ctime_ns}"
            if earlier and earlier[:2] == (size, times):
                return earlier
            with path.open("rb") as file:
                return Stamp(size, times, hashlib.file_digest(file, "sha256").hexdigest()[:32], _first_frame(path))
    return Stamp()


def job_digest(sources: Sequence[MediaSource]) -> str:
    """What each shard can afford to know of a whole job's files: all their sizes, and the content of some."""
    digest, step = hashlib.sha256(), math.ceil(len(sources) / _SAMPLED_FILES)
    for index, source in enumerate(sources):
        with suppress(OSError):
            if (path := source.path) is None:
                digest.update(stamp_of(source).content.encode())
            elif path.is_file():
                digest.update(b"%d " % path.stat().st_size)
                if index % step == 0:
                    with path.open("rb") as file:
                        digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()


def _first_frame(path: Path) -> str:
    if is_video(path):
        with suppress(UserError), closing(read_frames(path)) as frames:
            return _digest(next(frames).pixels.tobytes())
    return ""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
