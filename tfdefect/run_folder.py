"""The names inside a run folder."""

import csv
from dataclasses import dataclass
from pathlib import Path

from tfdefect.errors import UserError


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        """Format version, class names and where the data was. It is written last of the run's set-up."""
        return self.path / "run.json"

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def splits(self) -> Path:
        return self.path / "splits.json"

    @property
    def backbone(self) -> Path:
        """The user's own backbone, if any, as it was before training."""
        return self.path / "backbone.keras"

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def best(self) -> Path:
        return self.path / "best.keras"

    @property
    def last(self) -> Path:
        return self.path / "last.keras"

    @property
    def saved_model(self) -> Path:
        return self.path / "saved_model"

    def require_finished(self, setting: str = "") -> None:
        """`setting` opens the message, where one named this folder."""
        if not self.best.is_file():
            raise UserError(f"{setting}{self.path} is not a finished run: it has no {self.best.name}")

    def read_history(self) -> list[dict[str, str]]:
        with self.history.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
