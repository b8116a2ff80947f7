"""What a photo's detections say about it. Prediction and evaluation both decide here."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tfdefect.metadata import MIN_EQUIPMENT_SCORE, Metadata
from tfdefect.ops.arrays import box_area, pairwise_intersection
from tfdefect.records import Detections, Examined

CAUTIOUS_REVIEW_THRESHOLD = 0.05  # where none was calibrated, or on too few photos
SAME_SPOT = 0.5  # the overlap of two boxes, as a share of the smaller


class Status(StrEnum):
    FINDINGS = "findings"
    REVIEW = "review"
    NOT_RECOGNISED = "not recognised"
    NO_FINDINGS = "no findings"
    UNREADABLE = "unreadable"
    NOT_EXAMINED = "not examined"


@dataclass(frozen=True, eq=False)
class Criteria:
    """Arrays are [K], by class."""

    thresholds: np.ndarray
    review_thresholds: np.ndarray  # no higher than `thresholds`, and lower only for defects
    is_defect: np.ndarray
    # The model's own, whatever the user's; infinite for the other classes. A photo needs one piece, if any is finite.
    equipment_thresholds: np.ndarray
    max_distance: float
    knows_a_defect: bool = True

    @classmethod
    def of(
        cls,
        class_names: Sequence[str],
        thresholds: Sequence[float],
        defect_classes: Collection[str],
        model: Metadata | None,
    ) -> Criteria:
        """Without a `model`, a photo either has findings or has none."""
        is_defect, scores = np.array([name in defect_classes for name in class_names], bool), np.array(thresholds)
        if model is None:
            return cls(scores, scores, is_defect, np.full(len(scores), math.inf), math.inf)
        review = model.review.threshold if model.review else CAUTIOUS_REVIEW_THRESHOLD
        own = dict(zip(model.classes, np.maximum(model.thresholds, MIN_EQUIPMENT_SCORE), strict=True))
        own |= dict.fromkeys(model.untrained_classes, math.inf)
        return cls(
            scores,
            np.where(is_defect, np.minimum(scores, review), scores),
            is_defect,
            np.where(is_defect, math.inf, [own.get(name, math.inf) for name in class_names]),
            model.familiarity.max_distance if model.familiarity else math.inf,
            not set(model.defects) <= set(model.untrained_classes),
        )

    @classmethod
    def for_model(cls, model: Metadata, thresholds: Sequence[float] | None = None) -> Criteria:
        return cls.of(model.classes, thresholds or model.thresholds, model.defects, model)

    @property
    def min_defect_score(self) -> float:
        """The lowest score at which some defect keeps a photo from passing."""
        return float(self.review_thresholds[self.is_defect].min(initial=math.inf))

    def candidates(self, found: Detections) -> np.ndarray:
        """[N] bool: the doubtful defects, without those that mostly overlap a better defect: a spot needs one look."""
        rows = np.flatnonzero(self.is_defect[found.labels] & (found.scores >= self.review_thresholds[found.labels]))
        boxes, areas = found.boxes[rows], box_area(found.boxes[rows])
        overlaps = pairwise_intersection(np, boxes, boxes) > SAME_SPOT * np.minimum.outer(areas, areas)
        is_shown = found.scores[rows] >= self.thresholds[found.labels[rows]]
        is_candidate = np.zeros(len(found), bool)
        for index in np.flatnonzero(~is_shown):
            is_shown[index] = is_candidate[rows[index]] = not (overlaps[index] & is_shown).any()
        return is_candidate

    def doubt(self, found: Detections) -> str:
        """Why a photo is not recognised, if it is not."""
        equipment = self.equipment_thresholds
        if not self.knows_a_defect:
            return "the model was trained on no defect"
        if np.isfinite(equipment).any() and not (found.scores >= equipment[found.labels]).any():
            return "the model saw none of the equipment that it knows"
        is_unlike = isinstance(found, Examined) and (found.distance or 0) > self.max_distance
        return "unlike the model's training photos" if is_unlike else ""

    def verdict(self, found: Detections) -> tuple[Status, str]:
        """A photo's status, and any reason to distrust what was not found in it."""
        cutoff, doubt = found.cutoff if isinstance(found, Examined) else -math.inf, self.doubt(found)
        is_defect, is_kept = self.is_defect[found.labels], found.scores >= self.thresholds[found.labels]
        crowded = "a limit on the number of detections, or of pieces of equipment, may have crowded out defects"
        if (is_defect & (found.scores >= self.review_thresholds[found.labels])).any():
            notes = doubt, crowded * bool(cutoff >= self.thresholds[self.is_defect].min())
            return Status.FINDINGS if (is_defect & is_kept).any() else Status.REVIEW, "; ".join(filter(None, notes))
        if cutoff >= self.min_defect_score:
            return Status.NOT_EXAMINED, crowded
        return Status.NOT_RECOGNISED if doubt else Status.NO_FINDINGS, doubt


def describe_classes(class_names: Sequence[str], defect_classes: Collection[str]) -> str:
    defects = ", ".join(name for name in class_names if name in defect_classes)
    others = ", ".join(name for name in class_names if name not in defect_classes)
    return f"Defects: {defects or 'none'}." + (f" Equipment, not defects: {others}." if others else "")


def describe_thresholds(model: Metadata | None, thresholds: Sequence[float] | None) -> str:
    """A sentence on where the thresholds in use came from."""
    if thresholds is not None and not (model and tuple(thresholds[: len(model.classes)]) == model.thresholds):
        return "The thresholds were given by hand."
    if model is None:
        return "Each threshold is 0.5, as in the papers: these results come with none of their own."
    return model.threshold_origin or (
        "The thresholds are the model's own. It does not record how they were chosen; by default that is for the best "
        "F1 on its validation photos."
    )


def describe_limits(model: Metadata) -> list[str]:
    """Sentences on what the review threshold promises, and on classes that the model cannot find."""
    review, untrained = model.review, ", ".join(model.untrained_classes)
    if review is None or not review.photos:
        lines = ["The review threshold is a cautious guess: it was calibrated on no defective photo."]
    else:
        lines = [
            f"The review threshold, {review.threshold:.3f}, was calibrated on {review.photos} defective photo(s). "
            f"Of new ones like those, at most {review.percent}% are expected to pass as clean."
        ]
    return lines + ([f"Never detected, as no training photo had one: {untrained}."] if untrained else [])
