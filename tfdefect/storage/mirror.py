"""Writing to a bucket: the work is done in a local folder, whose files are uploaded in a safe order."""

import logging
import secrets
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from tfdefect.errors import StorageError, UserError
from tfdefect.files import LOCK, PARTIAL_PREFIX, PREVIOUS_PREFIX, locked, new_folder, writing
from tfdefect.storage import filesystem
from tfdefect.storage.cache_paths import cache_entry, inside, with_urls
from tfdefect.urls import Location, is_url, parse_location

log = logging.getLogger(__name__)

MAX_QUEUED = 8 * filesystem.REQUESTS  # uploads, before the work waits for them
CHECKPOINT_SHARE = 0.1  # of the time, at most, goes on uploading a file that keeps changing


class Mirror:
    """A local folder that stands for the folder at `location`. Without one, it is that folder and nothing is copied.

    Names are relative to both, with forward slashes.
    """

    def __init__(self, path: Path, location: str | None = None) -> None:
        self.path, self.location, self.is_remote = path, location or str(path), location is not None
        self._pool, self._uploads = ThreadPoolExecutor(filesystem.REQUESTS), deque[Future[None]]()
        self._pushed: dict[str, tuple[int, int]] = {}
        self._token, self._next_checkpoint = secrets.token_hex(16).encode(), 0.0
        self._owner: bytes | None = None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def names(self) -> set[str]:
        """Of the files and folders at the top."""
        if not self.is_remote:
            return {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else set()
        folders, files = filesystem.list_folder(self.location)
        return {*folders, *files}

    def fetch(self, names: Iterable[str]) -> None:
        """Download those that exist, and that are not here yet."""
        if self.is_remote:
            missing = [name for name in names if not inside(self.path, name).exists()]
            filesystem.concurrently(lambda name: filesystem.download(self._at(name), self.path / name), missing)

    def write(self, name: str, content: bytes, keep: bool = False) -> None:
        """Write a file, and upload it in the background. With `keep`, it will be read again from the local folder."""
        if keep or not self.is_remote:
            with writing(path := self.path / name):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        self._queue(lambda: filesystem.write(self._at(name), content))

    def move(self, name: str) -> None:
        """Upload a local file in the background, and then free its space."""

        def upload() -> None:
            filesystem.upload(self.path / name, self._at(name))
            (self.path / name).unlink()

        self._queue(upload)

    def checkpoint(self, name: str, snapshot: Callable[[Path], None]) -> None:
        """If it is time to, have `snapshot` copy a file, and upload that once the uploads before it have succeeded."""
        if not self.is_remote or time.monotonic() < self._next_checkpoint:
            return
        self._next_checkpoint, earlier, began = float("inf"), list(self._uploads), time.monotonic()
        snapshot(copy := self.path / f"{PARTIAL_PREFIX}{name}")
        copying = time.monotonic() - began

        def upload() -> None:
            for each in earlier:
                each.result()
            self.claim()
            began = time.monotonic() - copying
            filesystem.upload(copy, self._at(name))
            copy.unlink()
            self._next_checkpoint = began + (time.monotonic() - began) / CHECKPOINT_SHARE

        self._queue(upload)

    def wait(self, queued: int = 0) -> None:
        """Until at most so many uploads are left. Once one has failed, every later call fails too."""
        while self._uploads and (len(self._uploads) > queued or self._uploads[0].done()):
            self._uploads[0].result()
            self._uploads.popleft()

    def upload(self, names: Iterable[str]) -> None:
        """Upload local files, after all that is queued, and wait for them."""
        if self.is_remote:
            self.wait()
            filesystem.concurrently(lambda name: filesystem.upload(self.path / name, self._at(name)), names)

    def remove(self, names: Sequence[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)
        if self.is_remote:
            filesystem.concurrently(filesystem.remove, map(self._at, names))

    def pull(self) -> None:
        """Download the whole folder."""
        if self.is_remote:
            self.fetch(filesystem.list_files(self.location))
            self._pushed = self._scan()

    def push(self, last: Sequence[str] = ()) -> None:
        """Upload what has changed, with the files `last` in turn at the end. Only then remove what has gone."""
        if not self.is_remote:
            return
        files = self._scan()
        changed = {name for name in files if files[name] != self._pushed.get(name)}
        self.upload(changed.difference(last))
        for name in filter(changed.__contains__, last):
            self.upload([name])
        gone, self._pushed = [name for name in self._pushed if name not in files], files
        try:
            self.remove(gone)
        except StorageError as error:
            log.warning("%s It is no longer needed.", error)

    def read_owner(self) -> None:
        """Note who last wrote to the bucket, before reading what they wrote."""
        if self.is_remote:
            self._owner = filesystem.read(self._at(LOCK))

    def claim(self) -> None:
        """A bucket has no locks, and a lost machine would never let go of one. So the later writer takes over."""
        if not self.is_remote or (owner := filesystem.read(self._at(LOCK))) == self._token:
            return
        if owner != self._owner:
            raise UserError(
                f"Another process now writes to {self.location}, so this one stops. Give each its own --out."
            )
        filesystem.write(self._at(LOCK), self._token)

    def _at(self, name: str) -> str:
        return f"{self.location}/{name}"

    def _queue(self, upload: Callable[[], None]) -> None:
        if self.is_remote:
            self.wait(MAX_QUEUED)
            self._uploads.append(self._pool.submit(upload))

    def _scan(self) -> dict[str, tuple[int, int]]:
        files = {path.relative_to(self.path): path.stat() for path in self.path.rglob("*") if path.is_file()}
        return {
            name.as_posix(): (stat.st_size, stat.st_mtime_ns)
            for name, stat in files.items()
            if not any(part.startswith((LOCK, PARTIAL_PREFIX, PREVIOUS_PREFIX)) for part in name.parts)
        }


@contextmanager
def open_mirror(given: Location) -> Iterator[Mirror]:
    """For a URL, the local folder starts empty, as only the bucket counts. It stays in the cache, to be read from."""
    if not is_url(location := with_urls(parse_location(given))):  # what is written to a local copy would be lost
        yield Mirror(Path(location))
        return
    entry, path = cache_entry(location, "write")
    with locked(entry, f"{location} is in use by another process."), closing(Mirror(path, location)) as mirror:
        with writing(path):
            shutil.rmtree(entry / location.partition(":")[0], ignore_errors=True)
            path.mkdir(parents=True)
        mirror.read_owner()
        yield mirror


@contextmanager
def output_location(given: Location) -> Iterator[Path]:
    """A folder to write a few files to. If it stands for a URL, they are uploaded when the block raises nothing."""
    with open_mirror(given) as mirror:
        yield mirror.path
        mirror.push()


@contextmanager
def new_folder_at(given: Location) -> Iterator[Path]:
    """`new_folder`, for a path or a URL."""
    with open_mirror(given) as mirror:
        if mirror.is_remote and mirror.names():
            raise UserError(f"{mirror.location} already exists; give a new or empty folder")
        with new_folder(mirror.path) as folder:
            yield folder
        mirror.push()
        if mirror.is_remote:
            shutil.rmtree(mirror.path)
