"""A study's results: the input of its tables, plots and page."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfdefect.records import Detections, Photo

MAIN_METRIC = "mAP50"


@dataclass(frozen=True)
class RunResult:
    """One run, or one results file."""

    name: str
    metrics: Mapping[str, float]  # percentages by column; undefined ones are absent
    history: Sequence[Mapping[str, str]] = ()
    report: str | None = None  # relative to the study's folder


@dataclass(frozen=True)
class ComparisonRow:
    """A variant, another detector, or a published result."""

    name: str
    runs: Sequence[RunResult] = ()
    paper: Mapping[str, float] = field(default_factory=dict)
    sweep_value: float | None = None
    cost: Mapping[str, float] = field(default_factory=dict)
    detections: Sequence[Detections] = ()  # on each of the comparison's photos

    def values(self, column: str) -> list[float]:
        if column in self.cost:
            return [self.cost[column]]
        return [run.metrics[column] for run in self.runs if column in run.metrics]

    def mean(self, column: str) -> float | None:
        return statistics.fmean(values) if (values := self.values(column)) else None

    def std(self, column: str) -> float | None:
        """The sample standard deviation; one run has none."""
        return statistics.stdev(values) if len(values := self.values(column)) > 1 else None


@dataclass(frozen=True)
class Comparison:
    title: str
    notes: Sequence[str]
    rows: Sequence[ComparisonRow]
    class_names: Sequence[str] = ()
    photos: Sequence[Photo] = ()
    sweep_setting: str | None = None
    pretraining: Sequence[RunResult] = ()

    @property
    def accuracy_columns(self) -> list[str]:
        measured = (column for row in self.rows for run in row.runs for column in run.metrics)
        return list(dict.fromkeys([MAIN_METRIC, *measured]))

    @property
    def cost_columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row.cost))
