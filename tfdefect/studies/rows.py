"""What a study found, as its tables, plots and page take it."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfdefect.records import Detections, Photo

HEADLINE = "mAP50"


@dataclass(frozen=True)
class Repeat:
    """One run, or one results file."""

    name: str
    figures: Mapping[str, float]  # percentages by column; undefined ones are absent
    history: Sequence[Mapping[str, str]] = ()
    report: str | None = None  # relative to the study's folder


@dataclass(frozen=True)
class Row:
    name: str
    repeats: Sequence[Repeat] = ()
    paper: Mapping[str, float] = field(default_factory=dict)
    at: float | None = None  # on the sweep's axis
    cost: Mapping[str, float] = field(default_factory=dict)
    boxes: Sequence[Detections] = ()  # on each of the comparison's photos

    def values(self, column: str) -> list[float]:
        if column in self.cost:
            return [self.cost[column]]
        return [repeat.figures[column] for repeat in self.repeats if column in repeat.figures]

    def mean(self, column: str) -> float | None:
        return statistics.fmean(values) if (values := self.values(column)) else None

    def spread(self, column: str) -> float | None:
        """The sample standard deviation; one run has none."""
        return statistics.stdev(values) if len(values := self.values(column)) > 1 else None


@dataclass(frozen=True)
class Comparison:
    title: str
    notes: Sequence[str]
    rows: Sequence[Row]
    classes: Sequence[str] = ()
    photos: Sequence[Photo] = ()
    axis: str | None = None  # the setting that is swept
    pretraining: Sequence[Repeat] = ()

    @property
    def accuracy_columns(self) -> list[str]:
        measured = (column for row in self.rows for repeat in row.repeats for column in repeat.figures)
        return list(dict.fromkeys([HEADLINE, *measured]))

    @property
    def cost_columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row.cost))
