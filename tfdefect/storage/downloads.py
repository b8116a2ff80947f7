"""Local copies of the models and data sets in buckets. They stay in the cache, and only what changed is read again."""

import json
import logging
import posixpath
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from tqdm.auto import tqdm

from tfdefect.cache import cache_folder
from tfdefect.errors import UserError
from tfdefect.files import replacing, write_text, writing
from tfdefect.run_folder import RunFolder
from tfdefect.storage import filesystem
from tfdefect.storage.cache_paths import cache_entry, inside
from tfdefect.storage.filesystem import Stat
from tfdefect.threads import parallel_map
from tfdefect.urls import Location, is_url, parse_location

log = logging.getLogger(__name__)

_NOT_OF_A_MODEL = ("checkpoints/", "tensorboard/", "last.keras")  # most of a run's bytes


def local_copy(given: Location, wanted: Callable[[str], bool] = lambda name: True) -> Path:
    """A path as it is; or an up-to-date copy of a URL's file, or of those files in its folder that are `wanted`."""
    if not is_url(url := parse_location(given)):
        return Path(url)
    entry, path = cache_entry(url, "read")
    if found := filesystem.stat(url):
        parent, name = url.rsplit("/", 1)
        files = {name: found}
        # An OpenVINO model keeps its weights beside it.
        if name.endswith(".xml") and (weights := filesystem.stat(url.removesuffix("xml") + "bin")):
            files[name.removesuffix("xml") + "bin"] = weights
        _synchronise(parent, files, entry, path.parent)
    elif files := filesystem.list_files(url):
        _synchronise(url, {name: files[name] for name in filter(wanted, files)}, entry, path)
    else:
        raise UserError(f"{url}: no such file or folder")
    return path


def local_model(given: Location) -> Path:
    """A run's own SavedModel comes with its run, which knows the photos that it trained on."""
    parent, _, name = parse_location(given).rpartition("/")
    run = RunFolder(Path())
    if is_url(parent) and name == run.saved_model.name and filesystem.stat(f"{parent}/{run.splits}"):
        return local_model(parent) / name
    return local_copy(given, lambda name: not name.startswith(_NOT_OF_A_MODEL))


def local_data(given: Location) -> Path:
    """A data set. A label file comes with the folder in which its photos are looked for."""
    if not (is_url(url := parse_location(given)) and filesystem.stat(url)):
        return local_model(url)  # a run stands for its validation photos
    folder = posixpath.dirname(url)
    if posixpath.basename(folder).lower() in ("annotations", "labels") and folder.count("/") > 2:
        folder = posixpath.dirname(folder)
    return local_copy(folder) / url.removeprefix(folder + "/")


def _synchronise(url: str, files: dict[str, Stat], entry: Path, folder: Path) -> None:
    """Make `folder` hold these files of the folder `url`, and no others."""
    with writing(entry):
        entry.mkdir(parents=True, exist_ok=True)
    with FileLock(entry / "lock"):
        record, known = entry / "versions.json", {}
        with suppress(OSError, ValueError):
            known = json.loads(record.read_bytes())
        paths = {name: inside(folder, name) for name in files}
        versions = {name: list(stat) for name, stat in files.items()}
        stale = [name for name in files if known.get(name) != versions[name] or not paths[name].is_file()]
        needed, free = sum(files[name].size for name in stale), shutil.disk_usage(entry).free
        if needed > free:
            raise UserError(
                f"{url} needs {needed >> 20:,} MiB in {cache_folder()}, which has {free >> 20:,} free. "
                "Set TFDEFECT_CACHE to a folder on a larger disk."
            )
        for path in sorted({*folder.rglob("*")} - {*paths.values()}, reverse=True):
            if not path.is_dir():
                path.unlink()
            elif not any(path.iterdir()):
                path.rmdir()
        folder.mkdir(parents=True, exist_ok=True)
        if not stale:
            return

        def fetch(name: str) -> str:
            with writing(paths[name]):
                paths[name].parent.mkdir(parents=True, exist_ok=True)
            with replacing(paths[name]) as partial:
                if not filesystem.download(f"{url}/{name}", partial):
                    raise UserError(f"{url}/{name} was removed while its folder was being read.")
            return name

        log.info("Downloading %d file(s), %.1f MiB, from %s.", len(stale), needed / 2**20, url)
        current = {name: versions[name] for name in files.keys() - stale}
        write_text(record, json.dumps(current))
        try:
            fetched = parallel_map(fetch, stale, filesystem.REQUESTS)
            for name in tqdm(fetched, "Downloading", len(stale), False, unit="file", delay=1, disable=None):
                current[name] = versions[name]
        finally:
            write_text(record, json.dumps(current))
