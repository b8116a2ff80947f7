"""A score threshold for each class, chosen on validation photos."""

import logging
from collections.abc import Sequence

import numpy as np

from tfdefect.errors import UserError
from tfdefect.evaluation.curves import curve
from tfdefect.evaluation.matching import ClassMatches, match
from tfdefect.records import Detections, Photo

log = logging.getLogger(__name__)

# Where validation says nothing about a class, err towards a second look rather than a missed defect.
UNTUNED_THRESHOLD = 0.1


def choose_thresholds(
    photos: Sequence[Photo], detections: Sequence[Detections], classes: Sequence[str], recall: float | None = None
) -> tuple[float, ...]:
    """For each class, the threshold with the best F1 at IoU 0.5, or the highest one that reaches `recall`."""
    if recall is not None and not 0 < recall <= 1:
        raise UserError(f"The recall to reach must be above 0 and at most 1, not {recall}.")
    matches = match(photos, detections, len(classes), only_iou50=True)
    return tuple(_choose(name, one_class, recall) for name, one_class in zip(classes, matches, strict=True))


def _choose(name: str, matches: ClassMatches, recall: float | None) -> float:
    if not matches.hits[0].any():
        cause = "none of its validation objects was found" if matches.objects else "it has no validation objects"
        log.warning("The threshold of %r is an untuned %s: %s.", name, UNTUNED_THRESHOLD, cause)
        return UNTUNED_THRESHOLD
    points = curve(matches)
    if recall is None:
        cut = np.flatnonzero(points.f1 == points.f1.max())[-1]  # of equals, the one that finds most
    else:
        reached = points.recall[-1]
        if reached < recall:
            log.warning("%r reaches a recall of only %.2f on validation, not %.2f.", name, reached, recall)
        cut = np.searchsorted(points.recall, min(recall, reached))
    # Halfway to the next score down, so that a runtime's rounding moves no validation detection across it.
    return float(np.append(points.scores, 0)[cut : cut + 2].mean())
