"""A score threshold for each class, and the lower one for review, chosen on validation photos."""

import logging
import math
from collections.abc import Callable, Sequence

import numpy as np

from tfdefect.errors import UserError
from tfdefect.evaluation.curves import precision_recall_curve
from tfdefect.evaluation.matching import ClassMatches, match
from tfdefect.metadata import UNTUNED_THRESHOLD, Metadata, Review
from tfdefect.records import Detections, Photo
from tfdefect.verdicts import CAUTIOUS_REVIEW_THRESHOLD, Criteria

log = logging.getLogger(__name__)

MAX_REVIEW_RATIO = 0.5  # of the lowest defect threshold: a near miss is doubtful even where validation had none
ROUNDING_MARGIN = 0.95  # so that no runtime's rounding lets a validation photo pass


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
        >>> result = tfdefect.evaluate("runs/demo", "runs/demo/scenes")
        >>> thresholds = choose_thresholds(result.photos, result.detections, result.classes, recall=0.95)
    """
    if recall is not None and not 0 < recall <= 1:
        raise UserError(f"The recall to reach must be above 0 and at most 1, not {recall}.")
    matches = match(photos, detections, len(class_names), only_iou50=True)
    return tuple(
        _class_threshold(name, matches[label], recall, log.warning if warn else log.debug)
        for label, name in enumerate(class_names)
    )


def describe_choice(recall: float | None, photos: str) -> str:
    """The `threshold_origin` of what `choose_thresholds` gave on `photos`."""
    goal = "the best F1" if recall is None else f"a recall of {recall:.0%}"
    return f"Each class's threshold was chosen for {goal} on {photos}."


def calibrate_review(
    photos: Sequence[Photo],
    detections: Sequence[Detections],
    model: Metadata,
    max_passed: float,
) -> Review:
    """The review threshold by conformal risk control, for a model whose other thresholds are set.

    If k of n defective photos pass, a new one like them does with a probability of at most (k + 1) / (n + 1). So k is
    the most for which that stays within `max_passed`, and 0 where n is too small for any. A photo that is not
    recognised passes at no threshold.
    """
    criteria = Criteria.for_model(model)
    defects = criteria.is_defect
    best_scores = sorted(
        math.inf if criteria.doubt(found) else float(found.scores[defects[found.labels]].max(initial=0))
        for photo, found in zip(photos, detections, strict=True)
        if np.isin(photo.annotations.labels[~photo.annotations.ignore], np.flatnonzero(defects)).any()
    )
    count = len(best_scores)
    allowed = math.floor(max_passed * (count + 1) + 1e-9) - 1
    limits = [MAX_REVIEW_RATIO * float(criteria.thresholds[defects].min())]
    passing = max(allowed, best_scores.count(0))  # a photo in which nothing reaches the score floor always passes
    limits += [ROUNDING_MARGIN * score for score in best_scores[passing : passing + 1]]
    limits += [CAUTIOUS_REVIEW_THRESHOLD] if allowed < 0 else []
    promise = (passing + 1) / (count + 1)
    if promise > max_passed + 1e-9:
        log.warning(
            "detect.max_passed=%g cannot be promised, only %.2f: %s.",
            max_passed,
            promise,
            f"that takes {math.ceil(1 / max_passed) - 1} defective validation photos, and there are {count}"
            if allowed < 0
            else f"no defect at all was detected in {best_scores.count(0)} defective validation photos",
        )
    return Review(threshold=min(limits), max_passed=promise, photos=count)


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
