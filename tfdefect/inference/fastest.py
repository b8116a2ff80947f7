"""Running a run folder in the fastest installed runtime that agrees with its SavedModel.

The first use converts the model for each runtime and times them. The winner is cached until the model, the machine or
the installed versions change, and later uses do not load TensorFlow.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import platform
import shutil
import timeit
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import FileLock

from tfdefect.datasets.cache import cache_folder
from tfdefect.errors import UserError
from tfdefect.files import write_text
from tfdefect.inference.exports.source import Source
from tfdefect.inference.formats import CONVERTED, SAVED_MODEL, Format
from tfdefect.inference.metadata import SAVED_MODEL_METADATA, Metadata, read_metadata
from tfdefect.inference.overlap import WORKERS, map_ahead
from tfdefect.inference.run_folder import RunFolder
from tfdefect.inference.runtimes import Runtime, open_model, saved_model_of

log = logging.getLogger(__name__)

TIMED_CALLS = 5


def open_fastest(path: Path) -> tuple[Runtime, Metadata]:
    """Like `open_model`, which is all that it does for an export or where no other runtime is installed."""
    candidates = [format for format in CONVERTED.values() if format.installed]
    if not (candidates and RunFolder(path).record.is_file()):
        return open_model(path)
    saved_model = saved_model_of(path).resolve()
    metadata = read_metadata(saved_model / SAVED_MODEL_METADATA)
    folder = cache_folder() / "runtimes" / hashlib.sha256(os.fsencode(saved_model)).hexdigest()[:32]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            record = folder / f"{_fingerprint(saved_model, candidates)}.txt"
            return _recall(record, saved_model) or _choose(record, Source(saved_model), candidates), metadata
    except OSError as error:
        log.warning("Staying with TensorFlow, as no conversion can be kept in %s: %s", folder.parent, error)
        return open_model(path)


def _fingerprint(saved_model: Path, candidates: list[Format]) -> str:
    """A digest of all that the choice depends on. The variables' index holds a checksum of every weight."""
    machine = [platform.node(), platform.machine(), os.environ.get("CUDA_VISIBLE_DEVICES")]
    versions = {package: version(package) for format in candidates for package in format.modules}
    digest = hashlib.sha256(json.dumps([machine, versions]).encode())
    for file in sorted([saved_model / "saved_model.pb", *saved_model.glob("variables/*.index")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:32]


def _recall(record: Path, saved_model: Path) -> Runtime | None:
    if not record.is_file():
        return None
    winner = record.read_text(encoding="utf-8", errors="replace")
    try:
        return open_model(saved_model if winner == SAVED_MODEL else record.with_name(winner))[0]
    except (UserError, ValueError):
        return None  # the cache is damaged, so choose afresh


def _choose(record: Path, source: Source, candidates: list[Format]) -> Runtime:
    import tensorflow as tf

    from tfdefect.inference.exports.writing import exporting, synthetic_images

    if tf.config.list_logical_devices("GPU"):  # the others run on the CPU
        return source.runtime
    log.info("Finding the fastest runtime for this model, once. To skip this, give %s as the model.", source.path)
    shutil.rmtree(record.parent, ignore_errors=True)
    record.parent.mkdir()
    images = synthetic_images(source)
    runtimes = {SAVED_MODEL: source.runtime}
    for format in candidates:
        try:
            with exporting(source, format.name, "float32", images, record.with_name(format.name)) as written:
                runtimes[format.name] = written.runtime
        except UserError as error:
            log.warning("Not using %s. %s", format.title, error)
    seconds = {name: seconds_per_image(runtime, images[0]) for name, runtime in runtimes.items()}
    ranking = sorted(seconds, key=seconds.__getitem__)
    log.info("Milliseconds an image: %s.", ", ".join(f"{runtimes[n].name} {1000 * seconds[n]:.1f}" for n in ranking))
    for loser in ranking[1:]:
        shutil.rmtree(record.with_name(loser), ignore_errors=True)
    with suppress(UserError):  # on a full disk, the next use chooses again
        write_text(record, ranking[0])
    return runtimes[ranking[0]]


def seconds_per_image(runtime: Runtime, image: np.ndarray) -> float:
    """In a long job. The best of a few rounds leaves out the first one's set-up and other programs' interruptions."""
    stream = runtime.run_in_stream
    batches = [np.stack([image] * runtime.batch_size)] * (2 * WORKERS if stream else 1)

    def work() -> object:
        return list(map_ahead(stream, batches) if stream else map(runtime.run, batches))

    return min(timeit.repeat(work, number=1, repeat=TIMED_CALLS)) / (len(batches) * runtime.batch_size)
