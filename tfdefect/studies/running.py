"""Training a study's runs. Each has a process of its own, which gives its memory back and fails alone."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from tfdefect.config import Data
from tfdefect.datasets.prepare import describe_splits, prepare_for_training
from tfdefect.errors import UserError
from tfdefect.records import Dataset
from tfdefect.signals import catch_stop_signals
from tfdefect.studies.plan import Trial
from tfdefect.training.resolve import resolve_config
from tfdefect.training.run_record import Plan, read_plan, require_same_plan

log = logging.getLogger(__name__)

STOPPED = "Stopped. The same command continues the study."


class Datasets:
    """Each trial's photos, split as its training splits them."""

    def __init__(self) -> None:
        self._prepared: dict[tuple[tuple[str, ...], Data], Dataset] = {}

    def of(self, trial: Trial) -> Dataset:
        if (key := (trial.data, trial.config.data)) not in self._prepared:
            split = trial.config.data.model_dump()
            self._prepared[key] = prepare_for_training(trial.data, seed=split.pop("split_seed"), **split)
        return self._prepared[key]


def check_trials(trials: Sequence[Trial], datasets: Datasets) -> None:
    """Refuse unusable data, and runs in the folder that were made with other settings or photos."""
    for trial in trials:
        dataset = datasets.of(trial)
        if trial.split not in dataset.splits:
            raise UserError(f"{', '.join(trial.data)}: there is no {trial.split} split to score")
        if trial.run.record.exists():
            planned = Plan(resolve_config(trial.config, dataset), describe_splits(dataset), trial.data)
            require_same_plan(read_plan(trial.run), planned, f"{trial.run.path} does not belong to this study")


def run_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Start or continue every unfinished trial, and return those that failed."""
    failed = []
    for number, trial in enumerate(trials, 1):
        log.info("Run %d of %d: %s%s", number, len(trials), trial, " (already finished)" * trial.finished)
        if not trial.finished and not _complete(trial):
            log.warning("%s failed. The study goes on without it.", trial)
            failed.append(trial)
    return failed


def _complete(trial: Trial) -> bool:
    data = [f"--data={path}" for path in trial.data]
    if not trial.trained:
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, "config.yaml")
            config.write_text(yaml.safe_dump(trial.config.model_dump(mode="json")), encoding="utf-8")
            if not _command("train", *data, f"--config={config}", f"--out={trial.run.path}", "--resume"):
                return False
    options = [f"--split={trial.split}", f"--out={trial.evaluation}"]
    options += [f"--format={trial.config.data.format}"] if trial.config.data.format else []
    return trial.finished or _command("evaluate", str(trial.run.path.resolve()), *data, *options)


def _command(*arguments: str) -> bool:
    """Run `tfdefect ARGUMENTS...`. Ctrl-C and SIGTERM are passed on, and it is given the time to save."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # this same tfdefect, installed or not
    with (
        subprocess.Popen([sys.executable, "-m", "tfdefect", *arguments], env=environment) as process,
        catch_stop_signals(process.terminate) as stop,
    ):
        process.wait()
    if stop.is_set() or process.returncode == 130:
        raise KeyboardInterrupt(STOPPED)
    return process.returncode == 0
