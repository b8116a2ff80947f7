"""What goes wrong at given thresholds: misses, false alarms, confusions between classes, and photos passed as clean."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask

from tfdefect.evaluation.curves import ratio
from tfdefect.evaluation.matching import ClassMatches, to_xywh
from tfdefect.records import Detections, Photo


@dataclass(frozen=True, eq=False, slots=True)
class Mistake:
    """A missed object or a false alarm."""

    photo: int  # index of the photo
    label: int
    box: np.ndarray  # [4]
    score: float  # of a miss: that of the detection under the threshold that found it, or -inf


def find_misses(photos: Sequence[Photo], matches: Sequence[ClassMatches], thresholds: Sequence[float]) -> list[Mistake]:
    """Worst first: the lowest score, and among equals the largest object."""
    misses = [
        Mistake(int(photo), label, photos[photo].annotations.boxes[row], float(score))
        for label, (one, threshold) in enumerate(zip(matches, thresholds, strict=True))
        for photo, row, score in zip(one.object_photos, one.object_rows, one.object_scores, strict=True)
        if score < threshold
    ]
    return sorted(misses, key=lambda miss: (miss.score, -np.prod(miss.box[2:] - miss.box[:2])))


def find_false_alarms(
    detections: Sequence[Detections], matches: Sequence[ClassMatches], thresholds: Sequence[float]
) -> list[Mistake]:
    """Worst first: the highest score."""
    alarms = [
        Mistake(int(one.photos[at]), label, detections[one.photos[at]].boxes[one.rows[at]], float(one.scores[at]))
        for label, (one, threshold) in enumerate(zip(matches, thresholds, strict=True))
        for at in np.flatnonzero(one.false_alarms[0] & (one.scores >= threshold))
    ]
    return sorted(alarms, key=lambda alarm: -alarm.score)


def confusion_matrix(found: Sequence[int], misses: Sequence[Mistake], false_alarms: Sequence[Mistake]) -> np.ndarray:
    """Counts [K+1,K+1] of labelled class (row) against detected class; the last row and column stand for nothing.

    The diagonal is `found`. A false alarm that lies on a missed object of another class, at IoU 0.5, is one confusion.
    """
    matrix = np.diag([*found, 0])
    unexplained: defaultdict[int, list[Mistake]] = defaultdict(list)
    for miss in misses:
        unexplained[miss.photo].append(miss)
    for alarm in false_alarms:
        others = [miss for miss in unexplained[alarm.photo] if miss.label != alarm.label]
        row = -1
        if others:
            boxes = to_xywh(np.array([miss.box for miss in others]))
            overlaps = mask.iou(to_xywh(alarm.box), boxes, [0] * len(others))[0]
            if overlaps.max() >= 0.5:
                mistaken = others[overlaps.argmax()]
                unexplained[alarm.photo].remove(mistaken)
                row = mistaken.label
        matrix[row, alarm.label] += 1
    for remaining in unexplained.values():
        for miss in remaining:
            matrix[miss.label, -1] += 1
    return matrix


def inspection_counts(
    photos: Sequence[Photo],
    detections: Sequence[Detections],
    class_rows: Sequence[dict[str, Any]],
    is_defect: np.ndarray,
) -> dict[str, float | None]:
    """What an inspector would see, for the classes marked in `is_defect` [K]; `class_rows` come from `counts_at`.

    A photo is clean when it has no labelled defect, whatever else it shows, and flagged when a defect is detected
    anywhere in it. One whose only defects are ignored objects is neither clean nor defective.
    """
    thresholds = np.array([row["threshold"] for row in class_rows])
    flagged = np.array([(is_defect[d.labels] & (d.scores >= thresholds[d.labels])).any() for d in detections], bool)
    labelled = [photo.annotations for photo in photos]
    clean = np.array([not is_defect[one.labels].any() for one in labelled], bool)
    defective = np.array([(is_defect[one.labels] & ~one.ignore).any() for one in labelled], bool)
    found, missed, false_alarms = (
        sum(row[key] for row, defect in zip(class_rows, is_defect, strict=True) if defect)
        for key in ("found", "missed", "false_alarms")
    )
    clean_flagged, defective_passed = int((clean & flagged).sum()), int((defective & ~flagged).sum())
    return {
        "defects": found + missed,
        "defects_found": found,
        "defects_found_share": ratio(found, found + missed),
        "false_alarms": false_alarms,
        "false_alarms_per_photo": ratio(false_alarms, len(photos)),
        "clean_photos": int(clean.sum()),
        "clean_photos_flagged": clean_flagged,
        "clean_photos_flagged_share": ratio(clean_flagged, int(clean.sum())),
        "defective_photos": int(defective.sum()),
        "defective_photos_passed": defective_passed,
        "defective_photos_passed_share": ratio(defective_passed, int(defective.sum())),
    }
