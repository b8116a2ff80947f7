"""`tfdefect.predict_season`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from filelock import FileLock

from tfdefect.api.predict import TrainedModel, describe_job, load, source_of
from tfdefect.cache import cache_folder
from tfdefect.errors import UserError
from tfdefect.files import replacing, writing
from tfdefect.flight.detection import DetectFn
from tfdefect.flight.inputs import Inputs
from tfdefect.flight.running import check_options
from tfdefect.inference import starter
from tfdefect.inference.loading import is_keras_model, is_saved_model, model_files, read_model_metadata
from tfdefect.inference.views.viewer import Tiles
from tfdefect.storage.downloads import local_model
from tfdefect.urls import Location, absolute_location

if TYPE_CHECKING:
    from tfdefect.flight.season.summary import Season


def predict_season(
    model: Location | TrainedModel,
    photos: Inputs,
    out: Location,
    *,
    ray: str = "local",
    worker_cpus: int | None = None,
    worker_gpus: float | None = None,
    threshold: float | Mapping[str, float] | None = None,
    tiles: Tiles = "auto",
    every: int = 1,
    annotate: bool = False,
) -> Season:
    """Find defects in many flights on a Ray cluster, as `tfdefect predict --ray` does. Needs the `ray` extra.

    Args:
        model: Whatever `load` takes or gives. It is sent to the workers.
        photos: Files, folders, globs or a `.txt` list of them, as paths or URLs that every node can read.
        out: A folder or URL that every node can write. An interrupted job there is continued.
        ray: `local` starts Ray on this machine; `auto` or the head's `HOST:PORT` joins a cluster.
        worker_cpus, worker_gpus: What each worker takes. By default a GPU if there are any, and else one core.
        threshold, tiles, every, annotate: As for `predict`.

    Returns:
        The `Season`, with its `statuses`, `unexamined` and `flights`. The rows are in the tables at `out`.

    Example:
        >>> tfdefect.predict_season("runs/demo", "s3://survey/2027", "s3://survey/findings", ray="auto").unexamined
    """
    check_options(tiles, every, (1, 1))
    out = absolute_location(out)
    if (worker_cpus is not None and worker_cpus < 1) or not (worker_gpus is None or 0 <= worker_gpus <= 1):
        raise UserError("A worker takes 1 or more CPUs, and from 0 to 1 GPU.")
    if not all(map(find_spec, ("ray", "pyarrow", "pandas"))):
        raise UserError('--ray needs Ray. In the tfdefect folder, run: pip install ".[ray]"')
    from tfdefect.flight.season.cluster import check_address, choose_resources, connect
    from tfdefect.flight.season.running import run_season

    check_address(ray)
    if isinstance(model, TrainedModel):
        source, metadata = model.source, model.metadata
        path = Path("starter") if source == starter.FOLDER else source
    else:
        starter.announce_starter(path := local_model(model))
        source, metadata = source_of(path), read_model_metadata(path)
    job = describe_job(metadata, source, threshold, tiles, every)
    if not (can_use_gpu := bool(path and (is_keras_model(path) or is_saved_model(path)))) and worker_gpus:
        raise UserError("This export runs on CPUs only. For GPUs, give a run folder or a SavedModel.")
    load_model = _PortableModel.read(path).load if path else lambda: model.detect  # type: ignore[union-attr]
    with connect(ray):
        resources = choose_resources(worker_cpus, worker_gpus, can_use_gpu)
        return run_season(load_model, job, photos, out, annotate, resources)


@dataclass(frozen=True)
class _PortableModel:
    """A model with its files' content, so that every worker runs the very one that the job records."""

    path: Path
    files: dict[str, bytes]  # by their paths below its parent; none for the starter

    @classmethod
    def read(cls, path: Path) -> Self:
        if starter.is_starter(path):
            return cls(path, {})
        path = path.resolve()
        return cls(path, {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in model_files(path)})

    def load(self) -> DetectFn:
        """From its own place if this machine has it there, where a conversion for it may be cached already."""
        home = self.path.parent
        if not all((home / name).is_file() and (home / name).read_bytes() == data for name, data in self.files.items()):
            home = self._store()
        return load(home / self.path.name, fastest=True).detect

    def _store(self) -> Path:
        digests = sorted((name, hashlib.sha256(data).hexdigest()) for name, data in self.files.items())
        home = cache_folder() / "models" / hashlib.sha256(ascii(digests).encode()).hexdigest()[:32]
        with writing(home):
            home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_suffix(".lock")):
            if not home.is_dir():
                with replacing(home) as partial:
                    for name, data in self.files.items():
                        (partial / name).parent.mkdir(parents=True, exist_ok=True)
                        (partial / name).write_bytes(data)
        return home
