"""Several models on the same photos: paired differences from the first, and the defects gained and lost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfdefect.evaluation.curves import bootstrap_interval, ratio, weighted_map
from tfdefect.evaluation.error_analysis import ErrorCase
from tfdefect.evaluation.matching import match_for_ap
from tfdefect.evaluation.scoring import Evaluation
from tfdefect.tables import notebook_html, text_table
from tfdefect.verdicts import Status

Statistic = Callable[[np.ndarray], float | None]  # of [N] weights of the photos

# By key: the title, the factor for display, and whether more is better.
FIGURES = {
    "map50": ("mAP50", 100, True),
    "ap": ("AP50-95", 100, True),
    "defects_found_share": ("defects found, %", 100, True),
    "false_alarms_per_photo": ("false alarms a photo", 1, False),
    "defective_photos_passed_share": ("defective photos passed, %", 100, False),
}
CAVEAT = "The intervals redraw photos. They leave out the spread between training runs, which a study measures."


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The content of `metrics.json` as `metrics`. The other fields are by model, and the first is the baseline."""

    metrics: dict[str, Any]
    evaluations: dict[str, Evaluation]
    gained: dict[str, list[ErrorCase]]  # the baseline's misses that a model finds
    lost: dict[str, list[ErrorCase]]  # its own misses that the baseline finds

    def table(self, name: str) -> list[list[str]]:
        """One model beside the baseline."""
        baseline, models = self.metrics["baseline"], self.metrics["models"]
        rows = [["", baseline, name, "difference", "95% interval", "verdict"]]
        for key, (title, factor, more_is_better) in FIGURES.items():
            change, digits = self.metrics["differences"][name][key], 1 if factor > 1 else 2

            def text(value: float | None, sign: str = "", factor: int = factor, digits: int = digits) -> str:
                return "–" if value is None else f"{factor * value:{sign}z.{digits}f}"

            low, high = change["interval"] or (None, None)
            is_shown = low is not None and high is not None and not low <= 0 <= high
            verdict = ("worse", "better")[(change["value"] > 0) == more_is_better] if is_shown else "not shown"
            values = [text(models[model][key]) for model in (baseline, name)]
            rows.append([title, *values, text(change["value"], "+"), f"{text(low, '+')} to {text(high, '+')}", verdict])
        return rows

    def _summary(self, name: str) -> str:
        return (
            f"On {self.metrics['photos']} photos, {name} finds {len(self.gained[name])} defect(s) that "
            f"{self.metrics['baseline']} misses, and misses {len(self.lost[name])} that it finds."
        )

    def __repr__(self) -> str:
        parts = [f"{text_table(self.table(name))}\n\n{self._summary(name)}" for name in self.gained]
        return "\n".join(["\n\n".join(parts), *self.metrics["notes"]])

    def _repr_html_(self) -> str:
        tables = (notebook_html([self._summary(name)], self.table(name)) for name in self.gained)
        return "".join(tables) + notebook_html(self.metrics["notes"], [])


def compare_evaluations(evaluations: Mapping[str, Evaluation], notes: Sequence[str] = ()) -> Comparison:
    """They are of the same photos and defect classes, in any order of classes."""
    (baseline, first), *others = evaluations.items()
    statistics = {name: _statistics(evaluation) for name, evaluation in evaluations.items()}
    count = len(first.photos)

    def difference(name: str, key: str) -> dict[str, Any]:
        def paired(weights: np.ndarray) -> float | None:
            old, new = statistics[baseline][key](weights), statistics[name][key](weights)
            return None if old is None or new is None else new - old

        return {"value": paired(np.ones(count)), "interval": bootstrap_interval(paired, count)}

    gained = {name: _missed_only_by(first, other) for name, other in others}
    lost = {name: _missed_only_by(other, first) for name, other in others}
    metrics = {
        "photos": count,
        "baseline": baseline,
        "models": {name: {key: own[key](np.ones(count)) for key in FIGURES} for name, own in statistics.items()},
        "differences": {
            name: {key: difference(name, key) for key in FIGURES}
            | {"gained": len(gained[name]), "lost": len(lost[name])}
            for name, _ in others
        },
        "notes": [*notes, CAVEAT],
    }
    return Comparison(metrics, dict(evaluations), gained, lost)


def _statistics(evaluation: Evaluation) -> dict[str, Statistic]:
    photos, criteria = evaluation.photos, evaluation.criteria
    matches, is_defect = match_for_ap(photos, evaluation.detections, len(evaluation.classes)), criteria.is_defect
    defects = np.array([(is_defect[one.annotations.labels] & ~one.annotations.ignore).sum() for one in photos])
    missed, false_alarms = (
        np.bincount([error.photo_index for error in errors if is_defect[error.label]], minlength=len(photos))
        for errors in (evaluation.misses, evaluation.false_alarms)
    )
    passed = np.array([criteria.verdict(found)[0] is Status.NO_FINDINGS for found in evaluation.detections])

    def share(part: np.ndarray, whole: np.ndarray) -> Statistic:
        return lambda weights: ratio(float(weights @ part), float(weights @ whole))

    return {
        "map50": lambda weights: weighted_map(matches, weights, 1),
        "ap": lambda weights: weighted_map(matches, weights, None),
        "defects_found_share": share(defects - missed, defects),
        "false_alarms_per_photo": share(false_alarms, np.ones(len(photos))),
        "defective_photos_passed_share": share(passed & (defects > 0), defects > 0),
    }


def _missed_only_by(evaluation: Evaluation, other: Evaluation) -> list[ErrorCase]:
    def key(names: Sequence[str], miss: ErrorCase) -> object:
        return miss.photo_index, names[miss.label], miss.box.tobytes()

    shared, names = {key(other.classes, miss) for miss in other.misses}, evaluation.classes
    return [
        miss
        for miss in evaluation.misses
        if evaluation.criteria.is_defect[miss.label] and key(names, miss) not in shared
    ]
