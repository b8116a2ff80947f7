"""A score threshold for each class, chosen on validation photos."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from tfdefect.errors import UserError
from tfdefect.evaluation.curves import precision_recall_curve
from tfdefect.evaluation.matching import ClassMatches, match
from tfdefect.metadata import UNTUNED_THRESHOLD
from tfdefect.records import Detections, Photo

log = logging.getLogger(__name__)


def choose_thresholds(
    photos: Sequence[Photo],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    recall: float | None = None,
    warn: bool = True,
) -> tuple[float, ...]:
    """Choose a score threshold for each class: the one with the best F1 at IoU 0.5, or for a target recall.

    Args:
        photos: Labelled validation photos.
        detections: One `Detections` for each photo, in its pixels.
        class_names: The names that the labels index.
        recall: If given, choose the highest threshold that reaches this recall, above 0 and at most 1.
        warn: Log each class that cannot be tuned or misses `recall`.

    Returns:
        A threshold for each class. One without any true positive gets 0.1.

    Example:
       >>> >>> result = tfdefect.evaluate("runs/demo", "runs/demo/scenes")
       >>> >>> thresholds = choose_thresholds(result.photos, result.detections, result.classes, recall=0.95)
    """
    if recall is not None and not 0 < recall <= 1:
        raise UserError(f"The recall to reach must be above 0 and at most 1, not {recall}.")
    matches = match(photos, detections, len(class_names), only_iou50=True)
    return tuple(
        _class_threshold(name, matches[label], recall, log.warning if warn else log.debug)
        for label, name in enumerate(class_names)
    )


def _class_threshold(name: str, matches: ClassMatches, recall: float | None, report: Callable[..., None]) -> float:
    if not matches.tp[0].any():
        cause = "none of its validation objects was found" if matches.num_gt else "it has no validation objects"
        report("The threshold of %r is an untuned %s: %s.", name, UNTUNED_THRESHOLD, cause)
        return UNTUNED_THRESHOLD
    curve = precision_recall_curve(matches)
    if recall is None:
        index = np.flatnonzero(curve.f1 == curve.f1.max())[-1]  # ties go to the higher recall
    else:
        max_recall = curve.recall[-1]
        if max_recall < recall:
            report("%r reaches a recall of only %.2f on validation, not %.2f.", name, max_recall, recall)
        index = np.searchsorted(curve.recall, min(recall, max_recall))
    # Halfway to the next score down, so that a runtime's rounding moves no validation detection across it.
    return float(np.append(curve.threshold, 0)[index : index + 2].mean())
