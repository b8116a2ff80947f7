"""`tfdefect.train`."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdefect.config import Config, preset, read_changes
from tfdefect.config.base import flatten
from tfdefect.errors import UserError
from tfdefect.files import as_paths, locked, writing
from tfdefect.nvidia import has_card
from tfdefect.run_folder import RunFolder
from tfdefect.startup import start_tensorflow
from tfdefect.storage.downloads import local_copy
from tfdefect.training import run_record
from tfdefect.training.distributed.tf_config import read_worker
from tfdefect.training.remote_run import open_run
from tfdefect.training.run_record import Plan
from tfdefect.urls import is_url, parse_location

if TYPE_CHECKING:
    import keras

    from tfdefect.evaluation import Evaluation
    from tfdefect.records import Dataset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run(RunFolder, os.PathLike[str]):
    """A finished run. It can be given wherever a model's path can."""

    _evaluation: Evaluation | None = field(repr=False)

    @property
    def evaluation(self) -> Evaluation:
        if self._evaluation is None:
            raise UserError("Of the workers in TF_CONFIG, only the chief scores the model.")
        return self._evaluation

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return self.evaluation._repr_html_()


def train(
    data: str | Path | Sequence[str | Path] | None = None,
    model: str | None = None,
    out: str | Path | None = None,
    *,
    epochs: int | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    backbone: keras.Model | str | Path | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> Run:
    """Train a detector, choose its thresholds, export it and score it, as `train.py` does.

    Args:
        data: One or more data sets, in any format that we read. By default, synthetic scenes.
        model: A preset. By default, the best fit for this machine.
        out: The run folder. By default `runs/PRESET`. Like `data`, it may be a URL; `Run.path` is then a local copy.
        epochs: Instead of the preset's.
        config: A YAML file of settings that change the preset.
        settings: Further changes, such as `{"train.rate": 1e-3}`. docs/settings.md lists them.
        resume: Continue the run in `out`.
        backbone: Your own Keras model, or its `.keras` file, in place of a CSTD preset's backbone.
        callbacks: Keras callbacks. Their logs hold the columns of `history.csv`, such as `loss` and `val_map50`.

    Returns:
        The `Run`, with its `path` and `evaluation`.

    Example:
        >>> stopping = keras.callbacks.EarlyStopping("val_map50", mode="max", patience=20)
        >>> run = tfdefect.train("photos/", "cstd-lite", "runs/mine", callbacks=[stopping])
    """
    changes = read_changes(local_copy(config)) if config else {}
    named = changes.pop("preset", None)
    model = model or (str(named) if named else None)
    changes |= dict(flatten(settings or {})) | ({} if epochs is None else {"train.epochs": epochs})
    out = parse_location(out) if out else None
    if resume and out is None:
        raise UserError("--resume needs --out, to know which run to continue.")
    with backbone_setting(backbone) as own_backbone:
        request, worker = _Request(as_paths(data or ()), model, changes | own_backbone), read_worker()
        if worker.world_size == 1:
            return _run_chief(request, out, resume, callbacks)

        # Joined before anything can be refused, so that a refusal stops the other workers too.
        start_tensorflow()
        from tfdefect.training.distributed.cluster import join_cluster

        with join_cluster().synchronized():
            return _run_chief(request, out, resume, callbacks) if worker.is_chief else _run_worker(request, out)


@contextmanager
def backbone_setting(backbone: keras.Model | str | Path | None) -> Iterator[dict[str, str]]:
    """The setting that names `backbone`, if any. A model is saved to a file for the length of the block."""
    if backbone is None:
        yield {}
    elif hasattr(backbone, "save"):
        with tempfile.TemporaryDirectory() as folder:
            backbone.save(file := str(Path(folder, "backbone.keras")))
            yield {"model.backbone": file}
    elif str(backbone).endswith(".keras"):
        yield {"model.backbone": str(local_copy(backbone))}
    else:
        raise UserError(f"{backbone} is neither a Keras model nor a .keras file. For ours, set model.backbone.")


@dataclass(frozen=True)
class _Request:
    """What the user asked for. What it leaves open is taken from the plan that it has to follow, if there is one."""

    data: tuple[str, ...]
    model: str | None
    changes: Mapping[str, Any]

    def config(self, stored: Plan | None) -> Config:
        if stored and self.model in (None, stored.config.preset):
            return stored.config.with_settings(self.changes)
        return preset(self.model or (self._default_preset if self.data else "demo")).with_settings(self.changes)

    @cached_property
    def _default_preset(self) -> str:
        """The preset for data of the user's own, where they name none."""
        name = "cstd-lite"
        preset(name).with_settings(self.changes)  # both take the same settings, and a bad one need not wait
        if has_card():
            start_tensorflow()
            import tensorflow as tf

            name = "cstd-plus" if tf.config.get_visible_devices("GPU") else name
        device = "GPU" if name == "cstd-plus" else "CPU"
        log.info("No --model was given, so this run trains %s, the better fit for a %s.", name, device)
        return name

    def prepare(self, stored: Plan | None, scenes: Path, draw: bool) -> tuple[Plan, Dataset]:
        """Read the data, or else the synthetic `scenes`, and resolve the settings that depend on it."""
        # Imported here so that a mistyped setting is refused at once.
        from tfdefect.datasets.demo import write_demo_scenes
        from tfdefect.datasets.leaks.manifest import describe_splits, splits_of_model
        from tfdefect.datasets.prepare import prepare_for_training
        from tfdefect.datasets.statistics import check_box_sizes, compute_box_stats
        from tfdefect.training.resolve import resolve_config

        config, paths = self.config(stored), self.data or (stored.data if stored else ())
        if config.backbone_file and not Path(config.backbone_file).is_file():
            raise UserError(f"{config.backbone_file}: not found")
        for path in paths:
            if not self.data and Path(path).is_absolute() and not Path(path).exists():
                raise UserError(
                    f"This run's data was at {path}, which does not exist here. Give its place with --data."
                )
        if not paths and draw:
            log.info("No --data was given, so this run learns from synthetic scenes, drawn into %s.", scenes)
            with writing(scenes):
                write_demo_scenes(scenes)
        log.info("Reading and checking the photos.")
        earlier = stored.splits if stored else splits_of_model(config.train.start_from)
        dataset = prepare_for_training(list(paths) or scenes, config.data, earlier)
        sources = tuple(
            str(Path(path).resolve()) if not is_url(path) and Path(path).exists() else path for path in paths
        )
        config = resolve_config(config, dataset)
        check_box_sizes(compute_box_stats(dataset.splits["train"], config), dataset.classes).raise_or_log()
        return Plan(config, describe_splits(dataset, earlier), sources), dataset


def _run_chief(request: _Request, out: str | Path | None, resume: bool, callbacks: Sequence[Any]) -> Run:
    """The work of a lone process, or of the chief of several."""
    with open_run(out or run_record.unused_folder(request.config(None).preset), resume) as (run, upload):
        return _train_in(run, upload, request, resume, callbacks)


def _train_in(
    run: RunFolder, upload: Callable[[], None], request: _Request, resume: bool, callbacks: Sequence[Any]
) -> Run:
    run_record.refuse_occupied(run, resume)
    if not run.record.exists():
        request.config(None)  # a mistyped setting leaves no folder behind
        if resume and not (request.data or request.model or (run.path / run_record.SCENES).exists()):
            raise UserError(f"{run.path} holds no run to resume.")
    with locked(run.path, f"Another process is training in {run.path}."):
        run_record.refuse_occupied(run, resume)  # another process may have come and gone since
        stored = run_record.read_plan(run) if run.record.exists() else None
        if resume and not stored:
            log.info("%s holds no run yet, so this one starts from the beginning.", run.path)
        plan, dataset = request.prepare(stored, run.path / run_record.SCENES, draw=not stored)
        if stored:
            run_record.require_same_plan(stored, plan, f"{run.path} cannot resume")

        start_tensorflow()
        from tfdefect.training.distributed.cluster import join_cluster
        from tfdefect.training.trainer import train_run

        if stored and (own := stored.config.backbone_file) and own != plan.config.backbone_file:
            from tfdefect.models.backbones.custom import require_same_backbone

            require_same_backbone(own, str(plan.config.backbone_file))
            plan = replace(plan, config=plan.config.with_settings({"model.backbone": own}))
        if not join_cluster().is_single_process:
            join_cluster().broadcast(run_record.encode_plan(plan))
        evaluation = train_run(run, plan, dataset, callbacks, upload)
    return Run(run.path, evaluation)


def _run_worker(request: _Request, out: str | Path | None) -> Run:
    """The work of every other worker, which needs no access to the run folder."""
    from tfdefect.training.distributed.cluster import join_cluster
    from tfdefect.training.trainer import train_worker

    chief_plan = run_record.decode_plan(join_cluster().broadcast(b""))
    run = RunFolder(Path(out or "."))
    with tempfile.TemporaryDirectory() as folder:
        plan, dataset = request.prepare(chief_plan, Path(folder, run_record.SCENES), draw=True)
        run_record.require_same_plan(chief_plan, plan, "This worker cannot follow the chief")
        train_worker(run, plan.config, dataset)
    return Run(run.path, None)
