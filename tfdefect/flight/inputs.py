"""Expanding files, folders, globs, lists of paths and arrays into the list of a job's inputs."""

import glob
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from tfdefect.errors import StorageError, UserError
from tfdefect.files import walk
from tfdefect.flight.bucket_inputs import WILDCARD, Files, expand_url
from tfdefect.flight.path_list import LIST_SUFFIX, read_path_list
from tfdefect.flight.sources import (
    MEDIA_SUFFIXES,
    UNSUPPORTED_PHOTO_SUFFIXES,
    MediaSource,
    is_dangling,
    printable,
    suffix_of,
)
from tfdefect.media.photos import PHOTO_SUFFIXES
from tfdefect.output_folder import holds_our_pictures
from tfdefect.storage import filesystem
from tfdefect.urls import absolute_location, is_url

log = logging.getLogger(__name__)

Input = str | os.PathLike[str] | np.ndarray
Inputs = Input | Iterable[Input]


def list_sources(inputs: Inputs) -> tuple[list[MediaSource], str]:
    """Each array, then each file once and by name; and the folder that the files' names are relative to."""
    single = isinstance(inputs, str | os.PathLike) or (isinstance(inputs, np.ndarray) and inputs.ndim != 4)
    arrays: list[MediaSource] = []
    locations = []
    for item in [inputs] if single or not isinstance(inputs, Iterable) else inputs:
        if isinstance(item, str | os.PathLike):
            locations.append(absolute_location(item))
        elif isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.shape[2:] == (3,) and item.size:
            arrays.append(MediaSource(f"array {len(arrays)}", item))
        else:
            kind = f"{item.dtype} {list(item.shape)}" if isinstance(item, np.ndarray) else type(item).__name__
            raise UserError(f"A photo is a path or a uint8 [H,W,3] RGB array, not {kind}.")
    if not arrays and not locations:
        raise UserError("No photos were given.")
    files: Files = {}
    roots = set()
    beside_photos = {_parent(location) for location in locations if suffix_of(location) in MEDIA_SUFFIXES}
    for location in locations:
        is_list = suffix_of(location) == LIST_SUFFIX and filesystem.stat(location)
        if is_list and (_parent(location) not in beside_photos or _lists_real_files(location)):
            folders, found = _expand_list(location)
            roots |= folders
        else:
            root, found = _expand(location)
            roots.add(root)
        files |= found
    root = _common_folder(list(roots)) if roots else ""
    start = len(root) + (root != os.path.dirname(root) or is_url(root))  # noqa: PTH120 - only `/` ends with a slash
    named = [MediaSource(_name(file[start:]), file, stat) for file, stat in files.items()]
    return arrays + sorted(named, key=lambda source: source.name), printable(root)


def _name(relative: str) -> str:
    return printable(relative).replace(os.sep, "/").rstrip("/") or "."


def _parent(location: str) -> str:
    return location.rpartition("/")[0] if is_url(location) else os.path.dirname(location)  # noqa: PTH120


def _common_folder(folders: Sequence[str]) -> str:
    if not any(map(is_url, folders)):
        return os.path.commonpath(folders)
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    if not (shared := [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]):
        raise UserError("These photos are in several kinds of storage. Give each kind a job of its own.")
    return "/".join(shared)


def _expand(location: str) -> tuple[str, Files]:
    """The folder that a file, folder or glob starts in, and its photos and videos. A lone file is always taken."""
    root, files = expand_url(location) if is_url(location) else _expand_path(location)
    if location not in files and not (files := _media_files(files)):
        raise UserError(f"{location}: holds no photo or video")
    return root, files


def _expand_list(location: str) -> tuple[set[str], Files]:
    """The folders of what it lists, and the photos and videos."""
    listed, folders = read_path_list(location)
    files = _media_files(listed)
    roots = {*map(_parent, files), *folders}
    for folder in folders:
        files |= _expand(folder)[1]
    if not files:
        raise UserError(f"{location}: lists no photo or video")
    return roots, files


def _lists_real_files(location: str) -> bool:
    """A shell's `*` puts notes and checksums among the photos. Such a file is no list, and gets a row as unreadable."""
    try:
        files, folders = read_path_list(location)
    except StorageError:
        raise
    except UserError as error:
        log.warning("Not taken for a list of photos: %s", error)
        return False
    return bool(folders) or any(map(filesystem.stat, files))


def _expand_path(pattern: str) -> tuple[str, Files]:
    path = Path(pattern)
    if path.is_dir():
        return pattern, dict.fromkeys(_walk(pattern))
    if os.path.lexists(pattern):
        return str(path.parent), {pattern: None}
    if not WILDCARD.search(pattern):
        raise UserError(f"{pattern}: no such file or folder")
    root = next(parent for parent in path.parents if parent.is_dir())  # its own name may hold brackets
    matches = (root / match for match in glob.iglob(str(path.relative_to(root)), root_dir=root, recursive=True))  # noqa: PTH207
    wanted = (match for match in matches if not any(map(holds_our_pictures, (match, *match.parents))))
    files = (file for match in wanted for file in (_walk(str(match)) if match.is_dir() else [str(match)]))
    return str(root), dict.fromkeys(files)


def _walk(folder: str) -> Iterator[str]:
    """Every file below a folder that is not hidden; and every folder that cannot be listed, with a final separator."""
    errors: list[OSError] = []
    yield from (parent + os.sep + name for parent, names in walk(folder, errors.append) for name in names)
    yield from (f"{error.filename}{os.sep}" for error in errors)


def _media_files(files: Files) -> Files:
    media: Files = {}
    raw_stems, others = dict[str, list[str]](), Counter[str]()
    for file, stat in files.items():
        suffix = suffix_of(file)
        if suffix in MEDIA_SUFFIXES or file.endswith(os.sep) or (not is_url(file) and is_dangling(file)):
            media[file] = stat
            if suffix in UNSUPPORTED_PHOTO_SUFFIXES:
                raw_stems.setdefault(file[: -len(suffix)], []).append(file)
        elif suffix != ".srt":  # read with its video
            others[printable(suffix) or "without a suffix"] += 1
    for file in files if raw_stems else ():
        if (suffix := suffix_of(file)) in PHOTO_SUFFIXES:
            for raw in raw_stems.pop(file[: -len(suffix)], ()):  # beside its JPEG, it adds nothing
                del media[raw]
                others[suffix_of(raw)] += 1
    if others:
        log.info("Other files, left out: %s.", ", ".join(f"{count} {kind}" for kind, count in others.most_common(12)))
    return media
