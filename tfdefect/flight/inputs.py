"""Expanding files, folders, globs and arrays into the list of a job's inputs."""

import glob
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfdefect.errors import UserError
from tfdefect.files import walk
from tfdefect.media.photos import PHOTO_SUFFIXES
from tfdefect.media.video import VIDEO_SUFFIXES
from tfdefect.output_folder import holds_our_pictures

log = logging.getLogger(__name__)

Input = str | os.PathLike[str] | np.ndarray
Inputs = Input | Iterable[Input]

# Formats that cannot be decoded. Such files are still listed, so that they are reported as unreadable.
_UNSUPPORTED_PHOTO_SUFFIXES = {
    *(".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw", ".iiq", ".3fr"),
    *(".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".gif", ".insp"),
}
UNSUPPORTED_SUFFIXES = _UNSUPPORTED_PHOTO_SUFFIXES | {".insv", ".mxf", ".3gp", ".flv", ".h264", ".h265"}
_LISTED_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES | UNSUPPORTED_SUFFIXES
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True, slots=True, eq=False)
class MediaSource:
    """A photo, a video or an array to examine."""

    name: str
    content: str | np.ndarray  # an absolute path, or uint8 RGB pixels [H,W,3]

    @property
    def path(self) -> Path | None:
        return Path(self.content) if isinstance(self.content, str) else None

    @property
    def printable_path(self) -> str | None:
        return printable(self.content) if isinstance(self.content, str) else None


def list_sources(inputs: Inputs) -> tuple[list[MediaSource], str]:
    """Each array, then each file once and by name; and the folder that the files' names are relative to."""
    single = isinstance(inputs, str | os.PathLike) or (isinstance(inputs, np.ndarray) and inputs.ndim != 4)
    arrays: list[MediaSource] = []
    files: set[str] = set()
    roots = []
    for item in [inputs] if single or not isinstance(inputs, Iterable) else inputs:
        if isinstance(item, str | os.PathLike):
            root, paths = _expand(os.path.abspath(Path(item).expanduser()))  # noqa: PTH100 - links keep their names
            if not paths:
                raise UserError(f"{item}: {'holds no photo or video' if Path(root).exists() else 'no such folder'}")
            roots.append(root)
            files.update(paths)
        elif isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.shape[2:] == (3,) and item.size:
            arrays.append(MediaSource(f"array {len(arrays)}", item))
        else:
            kind = f"{item.dtype} {list(item.shape)}" if isinstance(item, np.ndarray) else type(item).__name__
            raise UserError(f"A photo is a path or a uint8 [H,W,3] RGB array, not {kind}.")
    if not arrays and not files:
        raise UserError("No photos were given.")
    root = os.path.commonpath(roots) if roots else ""
    named = (MediaSource(printable(os.path.relpath(file, root)).replace(os.sep, "/"), file) for file in files)
    return arrays + sorted(named, key=lambda source: source.name), printable(root)


def printable(text: str) -> str:
    """Text that holds a file name, with any bytes that are not UTF-8 spelled out."""
    return os.fsencode(text).decode("utf-8", "backslashreplace")


def is_dangling(path: str | Path) -> bool:
    """Whether this is a link to nothing. It may stand for a whole memory card that is not mounted."""
    return os.path.islink(path) and not os.path.exists(path)  # noqa: PTH110, PTH114 - quicker than a Path each


def _expand(pattern: str) -> tuple[str, list[str]]:
    """The folder that a file, folder or glob starts in, and its files."""
    path = Path(pattern)
    if path.is_dir():
        return pattern, _media_files(_walk(pattern))
    if os.path.lexists(pattern):
        return str(path.parent), [pattern]
    if not _WILDCARD.search(pattern):
        raise UserError(f"{pattern}: no such file or folder")
    root = next(parent for parent in path.parents if parent.is_dir())  # its own name may hold brackets
    matches = (root / match for match in glob.iglob(str(path.relative_to(root)), root_dir=root, recursive=True))  # noqa: PTH207
    wanted = (match for match in matches if not any(map(holds_our_pictures, (match, *match.parents))))
    files = (file for match in wanted for file in (_walk(str(match)) if match.is_dir() else [str(match)]))
    return str(root), _media_files(dict.fromkeys(files))


def _walk(folder: str) -> Iterator[str]:
    """Every file below a folder that is not hidden; and every folder that cannot be listed, with a final separator."""
    errors: list[OSError] = []
    yield from (parent + os.sep + name for parent, names in walk(folder, errors.append) for name in names)
    yield from (f"{error.filename}{os.sep}" for error in errors)


def _media_files(files: Iterable[str]) -> list[str]:
    parts = [os.path.splitext(file) for file in files]  # noqa: PTH122 - far quicker and smaller than a Path each
    photo_stems = {stem for stem, suffix in parts if suffix.lower() in PHOTO_SUFFIXES}
    media, others = [], Counter[str]()
    for stem, suffix in parts:
        redundant = suffix.lower() in _UNSUPPORTED_PHOTO_SUFFIXES and stem in photo_stems  # a raw file beside its JPEG
        listed = suffix.lower() in _LISTED_SUFFIXES or stem.endswith(os.sep) or is_dangling(stem + suffix)
        if listed and not redundant:
            media.append(stem + suffix)
        elif suffix.lower() != ".srt":  # read with its video
            others[printable(suffix.lower()) or "without a suffix"] += 1
    if others:
        log.info("Other files, left out: %s.", ", ".join(f"{count} {kind}" for kind, count in others.most_common(12)))
    return media
