"""Running a run folder, a saved detector or `starter` in the fastest installed runtime that agrees with TensorFlow.

The first use converts the model. The result is cached until the model, the kind of machine or the installed versions
change, and later uses do not load TensorFlow.
"""

import hashlib
import json
import logging
import os
import platform
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from tfdefect.cache import cache_folder
from tfdefect.errors import UserError
from tfdefect.exporting.source import ExportSource
from tfdefect.files import write_text
from tfdefect.inference import starter
from tfdefect.inference.loading import is_keras_model, open_model, saved_model_of
from tfdefect.inference.runtimes import CONVERTED, SAVED_MODEL
from tfdefect.inference.runtimes.base import Format, Runtime
from tfdefect.metadata import SAVED_MODEL_METADATA, Metadata, read_metadata
from tfdefect.nvidia import gpu_setup
from tfdefect.run_folder import RunFolder

log = logging.getLogger(__name__)

# Converting for all, to time them here, would more than double the first wait.
FASTEST_FIRST = sorted(CONVERTED.values(), key=lambda format: format.speed_rank)


def open_fastest(path: Path) -> tuple[Runtime, Metadata]:
    """Like `open_model`, which is all that it does for an export or where no other runtime is installed."""
    candidates = [format for format in FASTEST_FIRST if format.installed]
    metadata: Metadata | None
    if candidates and starter.is_starter(path):
        home, metadata = starter.FOLDER, starter.starter_metadata()
        files = [home / starter.WEIGHTS, home / starter.CONFIG]
    elif candidates and is_keras_model(path) and path.is_file():
        home, metadata, files = path.resolve(), None, [path]  # its metadata is inside, so a conversion's is current
    elif candidates and RunFolder(path).record.is_file():
        home = saved_model_of(path).resolve()
        metadata = read_metadata(home / SAVED_MODEL_METADATA)
        files = [home / "saved_model.pb", *home.glob("variables/*.index")]  # the index has checksums of the weights
    else:
        return open_model(path)
    folder = cache_folder() / "runtimes" / hashlib.sha256(os.fsencode(home)).hexdigest()[:32]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            record = folder / f"{_fingerprint(files, candidates)}.txt"
            runtime, stored = _open_cached(record, path) or _convert(record, ExportSource(path), candidates)
            return runtime, metadata or stored
    except OSError as error:
        log.warning("Staying with TensorFlow, as no conversion can be kept in %s: %s", folder.parent, error)
        return open_model(path)


def _fingerprint(files: list[Path], candidates: list[Format]) -> str:
    """A digest of all that the choice depends on, including whether TensorFlow could now have a GPU."""
    machine = [platform.machine(), gpu_setup()]
    versions = {package: version(package) for format in candidates for package in format.modules}
    digest = hashlib.sha256(json.dumps([machine, versions]).encode())
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:32]


def _open_cached(record: Path, model: Path) -> tuple[Runtime, Metadata] | None:
    if not record.is_file():
        return None
    chosen = record.read_text(encoding="utf-8", errors="replace")
    try:
        return open_model(model if chosen == SAVED_MODEL else record.with_name(chosen))
    except UserError, ValueError:
        return None  # the cache is damaged, so choose afresh


def _convert(record: Path, source: ExportSource, candidates: list[Format]) -> tuple[Runtime, Metadata]:
    import tensorflow as tf

    from tfdefect.exporting.writing import exporting, synthetic_images

    if tf.config.list_logical_devices("GPU"):  # the others run on the CPU
        return source.runtime, source.metadata
    shutil.rmtree(record.parent, ignore_errors=True)
    record.parent.mkdir()
    images, chosen, runtime = synthetic_images(source), SAVED_MODEL, source.runtime
    for format in candidates:
        log.info("Converting the model for %s, once.", format.title)
        try:
            with exporting(source, format.name, "float32", images, record.with_name(format.name)) as written:
                pass
        except UserError as error:
            log.warning("Not using %s. %s", format.title, error)
        else:
            chosen, runtime = format.name, written.runtime
            break
    with suppress(UserError):  # on a full disk, the next use converts again
        write_text(record, chosen)
    return runtime, source.metadata
