"""`tfdefect.train`."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdefect.config import Config, flatten, read_changes
from tfdefect.errors import UserError
from tfdefect.files import writing
from tfdefect.nvidia import has_card
from tfdefect.presets import preset
from tfdefect.run_folder import RunFolder
from tfdefect.startup import start_tensorflow
from tfdefect.training import run_record
from tfdefect.training.distributed.tf_config import read_worker
from tfdefect.training.run_record import Plan

if TYPE_CHECKING:
    from tfdefect.evaluation import Evaluation
    from tfdefect.records import Dataset

log = logging.getLogger(__name__)

SYNTHETIC = "These are synthetic scenes: the figures show that training works, and say nothing about real photos."


@dataclass(frozen=True)
class Run(RunFolder, os.PathLike[str]):
    """A finished run. It can be given wherever a model's path can."""

    _evaluation: Evaluation | None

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
) -> Run:
    """Train the preset `model` on `data` (default: synthetic scenes), and leave a run folder at `out`.

    The preset is changed by the YAML file `config`, then by `settings` such as `{"train.rate": 1e-3}`.
    """
    changes = read_changes(Path(config)) if config else {}
    named = changes.pop("preset", None)
    model = model or (str(named) if named else None)
    changes |= dict(flatten(settings or {})) | ({} if epochs is None else {"train.epochs": epochs})
    paths = [str(path) for path in ([data] if isinstance(data, str | os.PathLike) else data or [])]
    if resume and out is None:
        raise UserError("--resume needs --out, to know which run to continue.")
    request = _Request(tuple(paths), model, changes)
    place = read_worker()
    if place.workers == 1:
        return _lead(request, out, resume)

    # Joined before anything can be refused, so that a refusal stops the other workers too.
    start_tensorflow()
    from tfdefect.training.distributed.cluster import join_cluster

    with join_cluster().together():
        return _lead(request, out, resume) if place.is_chief else _assist(request, out)


@dataclass(frozen=True)
class _Request:
    """What the user asked for. What it leaves open is taken from the plan that it has to follow, if there is one."""

    data: tuple[str, ...]
    model: str | None
    changes: Mapping[str, Any]

    def config(self, followed: Plan | None) -> Config:
        if followed and self.model in (None, followed.config.preset):
            return followed.config.with_settings(self.changes)
        return preset(self.model or (self._best_fit if self.data else "demo")).with_settings(self.changes)

    @cached_property
    def _best_fit(self) -> str:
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

    def prepare(self, followed: Plan | None, scenes: Path, draw: bool) -> tuple[Plan, Dataset]:
        """Read the data, or else the synthetic `scenes`, and fit the settings to it."""
        # Imported here so that a mistyped setting is refused at once.
        from tfdefect.datasets.demo import write_demo_scenes
        from tfdefect.datasets.prepare import describe_splits, prepare_for_training
        from tfdefect.datasets.statistics import check_fit, measure_fit
        from tfdefect.training.resolve import resolve_config

        config, paths = self.config(followed), self.data or (followed.data if followed else ())
        for path in () if self.data else paths:
            if Path(path).is_absolute() and not Path(path).exists():
                raise UserError(
                    f"This run's data was at {path}, which does not exist here. Give its place with --data."
                )
        if not paths and draw:
            log.info("No --data was given, so this run learns from synthetic scenes, drawn into %s.", scenes)
            with writing(scenes):
                write_demo_scenes(scenes)
        log.info("Reading and checking the photos.")
        split = config.data.model_dump()
        dataset = prepare_for_training(list(paths) or scenes, seed=split.pop("split_seed"), **split)
        sources = tuple(str(Path(path).resolve()) if Path(path).exists() else path for path in paths)
        config = resolve_config(config, dataset)
        check_fit(measure_fit(dataset.splits["train"], config), dataset.classes).raise_or_log()
        return Plan(config, describe_splits(dataset), sources), dataset


def _lead(request: _Request, out: str | Path | None, resume: bool) -> Run:
    """The work of a lone process, or of the chief of several."""
    run = RunFolder(Path(out) if out else run_record.unused_folder(request.config(None).preset))
    run_record.refuse_occupied(run, resume)
    if not run.record.exists():
        request.config(None)  # a mistyped setting leaves no folder behind
        if resume and not (request.data or request.model or (run.path / run_record.SCENES).exists()):
            raise UserError(f"{out} holds no run to resume.")
    with run_record.locked(run):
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

        if not join_cluster().alone:
            join_cluster().from_chief(run_record.encode_plan(plan))
        scored, notes = ("val", []) if plan.data else ("test", [SYNTHETIC])
        evaluation = train_run(run, plan.config, dataset, scored, notes, lambda: run_record.write_plan(run, plan))
    return Run(run.path, evaluation)


def _assist(request: _Request, out: str | Path | None) -> Run:
    """The work of every other worker, which needs no access to the run folder."""
    from tfdefect.training.distributed.cluster import join_cluster
    from tfdefect.training.trainer import assist_run

    chiefs = run_record.decode_plan(join_cluster().from_chief(b""))
    run = RunFolder(Path(out or "."))
    with tempfile.TemporaryDirectory() as folder:
        plan, dataset = request.prepare(chiefs, Path(folder, run_record.SCENES), draw=True)
        run_record.require_same_plan(chiefs, plan, "This worker cannot follow the chief")
        assist_run(run, plan.config, dataset)
    return Run(run.path, None)
