"""Single operations on a location. The file systems find the credentials, and retry failed requests."""

import errno
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tfdefect.errors import StorageError, UserError
from tfdefect.files import PARTIAL_PREFIX, replacing
from tfdefect.threads import parallel_map
from tfdefect.urls import is_url

REQUESTS = 32  # in flight at once, which hides a store's latency
WRITE_PROBE = f"{PARTIAL_PREFIX}probe"
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")  # in the address of an endpoint or a proxy


class Stat(NamedTuple):
    size: int  # bytes
    version: str  # changes whenever the content does


def concurrently[Item, Result](request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(parallel_map(request, items, REQUESTS, ahead=8 * REQUESTS))


def stat(location: str) -> Stat | None:
    """That of a file; None for a folder, or for nothing."""
    info = _info(location)
    return _stat_of(info) if info.get("type") == "file" else None


def is_folder(location: str) -> bool:
    return _info(location).get("type") == "directory"


def exists(location: str) -> bool:
    return bool(_info(location))


def list_folder(location: str) -> tuple[list[str], dict[str, Stat]]:
    """The names of a folder's subfolders, and its files. One that does not exist is empty."""
    with _request(location, "listed") as (system, path), suppress(FileNotFoundError):
        listed = system.ls(path, detail=True)
        entries = list(_below(path, listed))
        folders = [name.removesuffix("/") for name, info in entries if info["type"] == "directory"]
        # Keys with a doubled slash lie in a folder without a name, which cannot be listed by itself.
        if any(info["name"] == path + "/" and info["type"] == "directory" for info in listed):
            entries += _below(path, system.find(path, prefix="/", detail=True).values())
        return folders, {name: _stat_of(info) for name, info in entries if _is_file(name, info)}
    return [], {}


def list_files(location: str) -> dict[str, Stat]:
    """Every file below a folder, by its relative name."""
    with _request(location, "listed") as (system, path), suppress(FileNotFoundError):
        entries = _below(path, system.find(path, detail=True).values())
        return {name: _stat_of(info) for name, info in entries if _is_file(name, info)}
    return {}


def read(location: str) -> bytes | None:
    """A file's content, or None if there is no such file."""
    with _request(location, "read") as (system, path), suppress(FileNotFoundError):
        return system.cat_file(path)
    return None


def download(location: str, target: Path) -> bool:
    """Copy a file, if it exists, and say whether it does."""
    with _request(location, "read") as (system, path), suppress(FileNotFoundError):
        target.parent.mkdir(parents=True, exist_ok=True)
        system.get_file(path, str(target))
        return True
    return False


def write(location: str, content: bytes) -> None:
    """The file appears whole or not at all, as with `upload`."""
    with _request(location, "written") as (system, path):
        if is_url(location):
            system.pipe_file(path, content)
        else:
            with _replacing_local(location) as partial:
                partial.write_bytes(content)


def upload(source: Path, location: str) -> None:
    with _request(location, "written") as (system, path):
        if is_url(location):
            system.put_file(str(source), path)
        else:
            with _replacing_local(location) as partial:
                shutil.copyfile(source, partial)


def remove(location: str) -> None:
    with _request(location, "removed") as (system, path), suppress(FileNotFoundError):
        system.rm_file(path)


def require_writable(folder: str) -> None:
    """Find out before the work that a bucket is missing or read-only."""
    write(probe := f"{folder}/{WRITE_PROBE}", b"")
    with suppress(StorageError):  # not all work has to remove files
        remove(probe)


@cache
def open_filesystem(scheme: str) -> Any:
    import fsspec

    options: dict[str, Any] = {"use_listings_cache": False}  # other machines write there too
    if scheme == "s3":
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 2 * REQUESTS} | configured
    return fsspec.filesystem(scheme, skip_instance_cache=True, **options)


@contextmanager
def _request(location: str, verb: str) -> Iterator[tuple[Any, str]]:
    """The file system and the path in it. Failures become a `StorageError`."""
    scheme, path = location.split("://", 1) if is_url(location) else ("file", Path(location).as_posix())
    try:
        yield open_filesystem(scheme), path
    except UserError:
        raise
    except Exception as error:  # each cloud's library has error classes of its own, with no common base
        cause = _PASSWORD.sub("", getattr(error, "strerror", None) or str(error) or type(error).__name__)
        if isinstance(error, FileNotFoundError) and error.errno != errno.ENOENT:
            cause = "there is no such bucket"
        raise StorageError(f"{location} could not be {verb}: {cause.rstrip('.')}.") from None


@contextmanager
def _replacing_local(location: str) -> Iterator[Path]:
    Path(location).parent.mkdir(parents=True, exist_ok=True)
    with replacing(Path(location)) as partial:
        yield partial


def _info(location: str) -> dict[str, Any]:
    with _request(location, "read") as (system, path), suppress(FileNotFoundError, NotADirectoryError):
        return system.info(path)
    return {}


def _below(path: str, entries: Iterable[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    prefix = path + "/"
    for info in entries:
        if info["name"].startswith(prefix) and (name := info["name"].removeprefix(prefix)):
            yield name, info


def _is_file(name: str, info: dict[str, Any]) -> bool:
    """Consoles make a folder by storing an empty object whose name ends with a slash."""
    return info["type"] == "file" and not name.endswith("/")


def _stat_of(info: dict[str, Any]) -> Stat:
    version = next((info[key] for key in ("ETag", "generation", "LastModified", "mtime") if info.get(key)), "")
    return Stat(int(info["size"]), re.sub(r'[\s"]', "", str(version)))
