"""`tfdefect.train`."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdefect.config import Config, flatten, read_config, read_yaml
from tfdefect.errors import UserError
from tfdefect.inference.run_folder import RunFolder
from tfdefect.presets import preset
from tfdefect.startup import start_tensorflow

if TYPE_CHECKING:
    from tfdefect.evaluation import Evaluation

log = logging.getLogger(__name__)

SYNTHETIC = "These are synthetic scenes: the figures show that training works, and say nothing about real photos."


@dataclass(frozen=True)
class Run(RunFolder, os.PathLike[str]):
    """A finished run. It can be given wherever a model's path can."""

    evaluation: Evaluation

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
    changes = dict(flatten(read_yaml(Path(config)))) if config else {}
    changes.pop("family", None)  # a run's own config.yaml has it; the preset decides it
    named = changes.pop("preset", None)
    model = model or (str(named) if named else None)
    changes |= dict(flatten(settings or {})) | ({} if epochs is None else {"train.epochs": epochs})
    paths = [str(path) for path in ([data] if isinstance(data, str | os.PathLike) else data or [])]
    if resume and out is None:
        raise UserError("--resume needs --out, to know which run to continue.")
    stored = RunFolder(Path(out)) if out and resume and RunFolder(Path(out)).record.exists() else None
    if resume and not stored and not (paths or model):
        raise UserError(f"{out} holds no run to resume.")
    return _train(_starting_config(model, bool(paths), stored).with_settings(changes), paths, out, resume)


def _starting_config(model: str | None, has_data: bool, stored: RunFolder | None) -> Config:
    if stored:
        config = read_config(stored.config)
        if model in (None, config.preset):
            return config
    if model is None:
        model = "cstd-lite" if has_data else "demo"
    return preset(model)


def _train(config: Config, paths: list[str], out: str | Path | None, resume: bool) -> Run:
    # Imported here so that a mistyped setting is refused at once.
    from tfdefect.datasets.demo import write_demo_scenes
    from tfdefect.datasets.prepare import prepare_for_training
    from tfdefect.training import run_record
    from tfdefect.training.fitting import fit_to_data

    run = RunFolder(Path(out) if out else run_record.unused_folder(config.preset))
    run_record.refuse_occupied(run, resume)
    with run_record.locked(run):
        run_record.refuse_occupied(run, resume)  # another process may have come and gone since
        started = run.record.exists()
        if started:
            paths = paths or list(run_record.read_record(run).data)
        elif resume:
            log.info("%s holds no run yet, so this one starts from the beginning.", run.path)
        scenes = run.path / "scenes"
        if not paths and not started:
            log.info("No --data was given, so this run learns from synthetic scenes, drawn into %s.", scenes)
            write_demo_scenes(scenes)
        split = config.data.model_dump()
        dataset = prepare_for_training(paths or scenes, seed=split.pop("split_seed"), **split)
        config = fit_to_data(config, dataset)
        if started:
            run_record.require_same_run(run, config, dataset)

        start_tensorflow()
        from tfdefect.training.trainer import train_run

        def record() -> None:
            if not started:
                sources = [str(Path(path).resolve()) if Path(path).exists() else path for path in paths]
                run_record.start_record(run, config, dataset, sources)

        evaluation = train_run(run, config, dataset, "val" if paths else "test", [] if paths else [SYNTHETIC], record)
    return Run(run.path, evaluation)
