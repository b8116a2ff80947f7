"""Training a study's runs. Each is a subprocess, so its memory is freed and its failure stops no other."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import yaml

from tfdefect.datasets.leaks.manifest import describe_splits, splits_of_model
from tfdefect.datasets.prepare import prepare_for_training
from tfdefect.errors import UserError
from tfdefect.records import Dataset
from tfdefect.signals import catch_stop_signals
from tfdefect.studies.plan import Trial
from tfdefect.training.resolve import resolve_config
from tfdefect.training.run_record import Plan, read_plan, require_same_plan

log = logging.getLogger(__name__)


def load_datasets(trials: Sequence[Trial]) -> dict[Trial, Dataset]:
    """Each trial's data, split as for its training. Refuses unusable data, and existing runs that do not match."""
    datasets, validated, prepare = {}, dict[object, set[Path]](), cache(prepare_for_training)
    for trial in trials:
        stored = read_plan(trial.run) if trial.run.record.exists() else None
        earlier = stored.splits if stored else splits_of_model(trial.config.train.start_from)
        arguments = trial.data, trial.config.data
        datasets[trial] = dataset = prepare_for_training(*arguments, earlier) if earlier else prepare(*arguments)
        if trial.split not in dataset.splits:
            raise UserError(f"{', '.join(trial.data)}: there is no {trial.split} split to score")
        if stored:
            planned = Plan(resolve_config(trial.config, dataset), describe_splits(dataset), trial.data)
            require_same_plan(stored, planned, f"{trial.run.path} does not belong to this study")
        photos = {photo.path for photo in dataset.splits["val"]}
        if validated.setdefault(arguments, photos) != photos:
            raise UserError(
                f"{trial} would be validated on other photos than the runs before it: they were split by an earlier "
                "version, or a starting model trained on some of these. Use a new --out, or unseen validation photos."
            )
    return datasets


def run_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Start or continue every unfinished trial, and return those that failed."""
    failed = []
    for number, trial in enumerate(trials, 1):
        log.info("Run %d of %d: %s%s", number, len(trials), trial, " (already finished)" if trial.finished else "")
        if not trial.finished and not _train_and_evaluate(trial):
            log.warning("%s failed. The study goes on without it.", trial)
            failed.append(trial)
    return failed


def _train_and_evaluate(trial: Trial) -> bool:
    data = [f"--data={path}" for path in trial.data]
    if not (trial.run.path / "report.html").is_file():  # training writes it last
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, "config.yaml")
            config.write_text(yaml.safe_dump(trial.config.model_dump(mode="json")), encoding="utf-8")
            if not _run_command("train", *data, f"--config={config}", f"--out={trial.run.path}", "--resume"):
                return False
    options = [f"--split={trial.split}", f"--out={trial.evaluation_folder}"]
    options += [f"--{name}={value}" for name, value in trial.config.data.layout.items()]
    return trial.finished or _run_command("evaluate", str(trial.run.path.resolve()), *data, *options)


def _run_command(*arguments: str) -> bool:
    """Run `tfdefect ARGUMENTS...`. Ctrl-C and SIGTERM are forwarded, and it gets time to save a checkpoint."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # this same tfdefect, installed or not
    with (
        subprocess.Popen([sys.executable, "-m", "tfdefect", *arguments], env=environment) as process,
        catch_stop_signals(process.terminate) as stop,
    ):
        process.wait()
    if stop.is_set() or process.returncode == 130:
        raise KeyboardInterrupt("Stopped. The same command continues the study.")
    return process.returncode == 0
