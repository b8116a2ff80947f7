"""The names inside a run folder."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path

from tfdefect.errors import UserError


class _Entry:
    """A file or folder of a run, as an attribute that gives its path."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, run: RunFolder, _: type) -> Path:
        return run.path / self.name


@dataclass(frozen=True)
class RunFolder:
    path: Path

    record = _Entry("run.json")  # format version, class names and where the data was; written last of the set-up
    config = _Entry("config.yaml")
    splits = _Entry("splits.json")
    backbone = _Entry("backbone.keras")  # the user's own, if any, as it was before training
    history = _Entry("history.csv")
    checkpoints = _Entry("checkpoints")
    best = _Entry("best.keras")
    last = _Entry("last.keras")
    saved_model = _Entry("saved_model")

    def require_finished(self, setting: str = "") -> None:
        """`setting` opens the message, where one named this folder."""
        if not self.best.is_file():
            raise UserError(f"{setting}{self.path} is not a finished run: it has no {self.best.name}")

    def read_history(self) -> list[dict[str, str]]:
        with self.history.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


def run_of(model: str | os.PathLike[str]) -> RunFolder | None:
    """The run that a model is, or whose own SavedModel it is."""
    path = Path(model).resolve()
    run = RunFolder(path.parent if path == RunFolder(path.parent).saved_model else path)
    return run if run.splits.is_file() else None
