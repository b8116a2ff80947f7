"""One input of a job, and getting it from a bucket. Readers are only ever given local files."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from tfdefect.errors import UserError
from tfdefect.files import fit_name
from tfdefect.limits import MAX_PHOTO_BYTES, check_size
from tfdefect.media.photos import PHOTO_SUFFIXES
from tfdefect.media.position import SUBTITLE_SUFFIXES
from tfdefect.media.video import VIDEO_SUFFIXES, is_video
from tfdefect.storage import filesystem
from tfdefect.storage.filesystem import Stat
from tfdefect.threads import parallel_map
from tfdefect.urls import is_url

# Formats that cannot be decoded. Such files are still listed, so that they are reported as unreadable.
UNSUPPORTED_PHOTO_SUFFIXES = {
    *(".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw", ".iiq", ".3fr"),
    *(".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".gif", ".insp"),
}
UNSUPPORTED_SUFFIXES = UNSUPPORTED_PHOTO_SUFFIXES | {".insv", ".mxf", ".3gp", ".flv", ".h264", ".h265"}
MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES | UNSUPPORTED_SUFFIXES


class _Download:
    """A temporary file, which is removed once no source refers to it."""

    def __init__(self, url: str) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="tfdefect-"), fit_name(url.rpartition("/")[2]))
        weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)


@dataclass(frozen=True, slots=True, eq=False)
class MediaSource:
    """A photo, a video or an array to examine."""

    name: str
    content: str | np.ndarray  # an absolute path or a URL; or uint8 RGB pixels [H,W,3]
    stat: Stat | None = None  # of a URL, once it is known
    download: _Download | None = None

    @property
    def url(self) -> str | None:
        return self.content if isinstance(self.content, str) and is_url(self.content) else None

    @property
    def path(self) -> Path | None:
        """The file to read. A URL has one only once it is fetched, and for as long as that source is kept."""
        if self.download:
            return self.download.path
        return Path(self.content) if isinstance(self.content, str) and not self.url else None

    @property
    def printable_path(self) -> str | None:
        return printable(self.content) if isinstance(self.content, str) else None

    @property
    def suffix(self) -> str:
        return suffix_of(self.content) if isinstance(self.content, str) else ""

    @property
    def is_video(self) -> bool:
        return isinstance(self.content, str) and is_video(Path(self.content))


def printable(text: str) -> str:
    """Text that holds a file name, with any bytes that are not UTF-8 spelled out."""
    return text if text.isascii() else os.fsencode(text).decode("utf-8", "backslashreplace")


def suffix_of(location: str) -> str:
    return os.path.splitext(location)[1].lower()  # noqa: PTH122 - far quicker and smaller than a Path each


def is_dangling(path: str | Path) -> bool:
    """Whether this is a link to nothing. It may stand for a whole memory card that is not mounted."""
    return os.path.islink(path) and not os.path.exists(path)  # noqa: PTH110, PTH114 - quicker than a Path each


def fetch(source: MediaSource) -> MediaSource:
    """The same source with a local file. A video's subtitles come with it."""
    if not (url := source.url) or source.download:
        return source
    if stat := source.stat or filesystem.stat(url):
        if not source.is_video:
            check_size(url, stat.size, MAX_PHOTO_BYTES)
        fetched = fetch_subtitles(source) if source.is_video else replace(source, download=_Download(url))
        if fetched.path and filesystem.download(url, fetched.path):
            return replace(fetched, stat=stat)
    raise UserError(f"{url}: no such file")


def fetch_subtitles(video: MediaSource) -> MediaSource:
    """The same source with a local path at which there is no video, but beside which are its subtitles."""
    if not (url := video.url):
        return video
    download, stem = _Download(url), url[: -len(video.suffix)]
    any(filesystem.download(stem + suffix, download.path.with_suffix(suffix)) for suffix in SUBTITLE_SUFFIXES)
    return replace(video, download=download)


def fetch_ahead(sources: Iterable[MediaSource]) -> Iterator[tuple[MediaSource, UserError | None]]:
    """Each source in turn, fetched, or else with the reason. Videos are large, so they wait for their turn."""

    def attempt(source: MediaSource) -> tuple[MediaSource, UserError | None]:
        try:
            return source if source.suffix in UNSUPPORTED_SUFFIXES else fetch(source), None
        except UserError as error:
            return source, error

    sources = iter(sources)
    for source in sources:
        if source.url:
            rest = chain([source], sources)
            early = parallel_map(lambda one: (one, None) if one.is_video else attempt(one), rest, filesystem.REQUESTS)
            yield from (attempt(one) if one.is_video else (one, error) for one, error in early)
        else:
            yield source, None
