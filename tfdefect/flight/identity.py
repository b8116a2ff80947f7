"""Telling a file from its namesakes, as cameras reuse names. A job records a `Stamp` with each file's first result."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tfdefect.errors import StorageError, UserError
from tfdefect.flight.sources import MediaSource, fetch
from tfdefect.media.video import is_video, read_frames
from tfdefect.storage import filesystem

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
    """A store that does not answer raises, as its file would otherwise count as changed."""
    if isinstance(source.content, np.ndarray):
        return Stamp(content=_digest(source.content.tobytes()))
    try:
        if not (stat := _stat(source)):
            return Stamp()
        if earlier and earlier[:2] == (str(stat.size), stat.version):
            return earlier
        fetched = fetch(replace(source, stat=stat))
        assert fetched.path is not None
        with fetched.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        return Stamp(str(stat.size), stat.version, content, _first_frame(fetched.path))
    except StorageError:
        raise
    except OSError, UserError:
        return Stamp()


def job_digest(sources: Sequence[MediaSource]) -> str:
    """What each shard can afford to know of a whole job's files: sizes that come cheaply, and the content of some."""
    digest, step = hashlib.sha256(), math.ceil(len(sources) / _SAMPLED_FILES)
    sampled = [source for source in sources[::step] if source.url]
    stats = dict(zip(sampled, filesystem.concurrently(_stat, sampled), strict=True))
    for index, source in enumerate(sources):
        with suppress(OSError):
            if source.url:
                digest.update(repr(stats.get(source, source.stat)).encode())
            elif (path := source.path) is None:
                digest.update(stamp_of(source).content.encode())
            elif path.is_file():
                digest.update(b"%d " % path.stat().st_size)
                if index % step == 0:
                    with path.open("rb") as file:
                        digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()


def _stat(source: MediaSource) -> filesystem.Stat | None:
    if source.url:
        return source.stat or filesystem.stat(source.url)
    if not (source.path and source.path.is_file()):  # reading a pipe would never end
        return None
    stat = source.path.stat()
    return filesystem.Stat(stat.st_size, f"{stat.st_mtime_ns},{stat.st_ctime_ns}")


def _first_frame(path: Path) -> str:
    if is_video(path):
        with suppress(UserError), closing(read_frames(path)) as frames:
            return _digest(next(frames).pixels.tobytes())
    return ""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
