"""Paths, locks, and writing files so that a crash leaves either the old content or the new."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tfdefect.errors import UserError
from tfdefect.output_folder import holds_our_pictures
from tfdefect.urls import parse_location

LOCK = ".lock"
PARTIAL_PREFIX = ".partial-"
PREVIOUS_PREFIX = ".previous-"
HIDDEN_FOLDERS = ".", "__MACOSX"  # how their names start
MAX_NAME_BYTES = 255
NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))


def as_paths(paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    """One or several paths or URLs, as locations."""
    return tuple(map(parse_location, [paths] if isinstance(paths, str | os.PathLike) else paths))


def walk(folder: str | Path, on_error: Callable[[OSError], None]) -> Iterator[tuple[str, list[str]]]:
    """Each folder once, in order and through links, with the names of its files. Hidden ones and ours are left out."""
    visited: set[str] = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True, onerror=on_error):
        if (real := os.path.realpath(parent)) in visited or holds_our_pictures(Path(parent)):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(HIDDEN_FOLDERS))
        yield parent, sorted(name for name in names if not name.startswith("."))


def fit_name(name: str, limit: int = MAX_NAME_BYTES) -> str:
    """A file name of at most `limit` bytes. A longer one keeps its start and its suffix, and stays distinct."""
    if len(encoded := os.fsencode(name)) <= limit:
        return name
    end = f"-{hashlib.sha256(encoded).hexdigest()[:12]}{Path(name).suffix[:8]}"
    return encoded[: limit - len(os.fsencode(end))].decode(errors="ignore") + end


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Make a folder and hold it against other processes. The system lets go of it however this one ends."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(folder / LOCK, timeout=0).acquire()
        except Timeout:
            raise UserError(refusal) from None
    with held:
        yield


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into a UserError that names `path`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        # TensorFlow and HDF5 report a full disk in exceptions of their own, which only quote the system's words.
        if full := next((words for words in NO_ROOM if words in str(error)), None):
            raise UserError(
                f"{path} could not be written: {full}. Make room there; nothing earlier is lost."
            ) from error
        if isinstance(error, OSError):
            raise UserError(f"{path} could not be written: {error.strerror or error}.") from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write a file or folder to, which takes the place of `path` once it is whole and on disk."""
    partial, previous = (path.with_name(fit_name(prefix + path.name)) for prefix in (PARTIAL_PREFIX, PREVIOUS_PREFIX))
    with writing(path):
        _remove(partial)
        try:
            yield partial
            for written in (*partial.rglob("*"), partial):
                flush(written)
            if path.is_dir():  # no rename can replace a folder, so the old one steps aside until the new one stands
                _remove(previous)
                path.replace(previous)
            partial.replace(path)
            flush(path.parent)
            _remove(previous)
        finally:
            _remove(partial)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, whose content moves to the new or empty folder `path` if the block raises nothing."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} already exists; give a new or empty folder")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL_PREFIX) as scratch:
            yield Path(scratch)
            path.mkdir(exist_ok=True)
            for entry in Path(scratch).iterdir():
                entry.rename(path / entry.name)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def remove_partial_files(folder: Path) -> None:
    """Clear away what a killed process was writing in `folder`. No live one may be writing there."""
    for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
        _remove(partial)


def flush(path: Path) -> None:
    """Make sure that a file's content, or a folder's list of names, is on the disk."""
    if not path.is_dir():
        with path.open("r+b") as file:
            os.fsync(file)
        return
    with suppress(OSError):  # not every system can flush a folder
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
