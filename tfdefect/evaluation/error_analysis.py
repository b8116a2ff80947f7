"""Errors at given score thresholds: misses, false alarms, class confusions, and errors on whole photos."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from pycocotools import mask

from tfdefect.evaluation.curves import counts_at, ratio, wilson_interval
from tfdefect.evaluation.matching import ClassMatches, match, to_xywh
from tfdefect.ops.arrays import box_area, pairwise_intersection, pairwise_iou
from tfdefect.records import Detections, Photo
from tfdefect.verdicts import SAME_SPOT, Criteria, Status

LOOSE_IOU = 0.1
LOOSE, DUPLICATE, WRONG_CLASS, BACKGROUND = FALSE_ALARM_KINDS = "loose box", "duplicate", "wrong class", "background"


@dataclass(frozen=True, eq=False, slots=True)
class ErrorCase:
    """A miss (false negative) or a false alarm (false positive)."""

    photo_index: int
    label: int
    box: np.ndarray  # [4] xyxy in pixels
    score: float  # of a miss: that of its matched detection below the threshold, or -inf


def find_errors(
    photos: Sequence[Photo], detections: Sequence[Detections], matches: Sequence[ClassMatches], thresholds: list[float]
) -> tuple[list[ErrorCase], list[ErrorCase]]:
    """Misses (lowest score first, then largest box) and false alarms (highest score first)."""
    misses, false_alarms = [], []
    for label, (matched, threshold) in enumerate(zip(matches, thresholds, strict=True)):
        for i in np.flatnonzero(matched.gt_scores < threshold):
            photo_index = int(matched.gt_photo_indices[i])
            box = photos[photo_index].annotations.boxes[matched.gt_box_indices[i]]
            misses.append(ErrorCase(photo_index, label, box, float(matched.gt_scores[i])))
        for i in np.flatnonzero(matched.fp[0] & (matched.scores >= threshold)):
            photo_index = int(matched.photo_indices[i])
            box = detections[photo_index].boxes[matched.box_indices[i]]
            false_alarms.append(ErrorCase(photo_index, label, box, float(matched.scores[i])))
    misses.sort(key=lambda miss: (miss.score, -np.prod(miss.box[2:] - miss.box[:2])))
    return misses, sorted(false_alarms, key=lambda alarm: -alarm.score)


def false_alarm_kind(photo: Photo, alarm: ErrorCase) -> str:
    """What it lies on: an object of its class, tightly or loosely; one of another class; or nothing labelled."""
    gt = photo.annotations
    ious, is_same = pairwise_iou(np, alarm.box[None], gt.boxes)[0], gt.labels == alarm.label
    if (ious[is_same] >= 0.5).any():
        return DUPLICATE
    if overlaps_loosely(alarm.box, gt.boxes[is_same & ~gt.ignore]):
        return LOOSE
    return WRONG_CLASS if (ious[~gt.ignore] >= 0.5).any() else BACKGROUND


def overlaps_loosely(box: np.ndarray, others: np.ndarray) -> bool:
    """Whether a box [4] points at one of [N,4] others: by IoU 0.1, or by lying mostly in it or around it."""
    smaller = np.minimum(box_area(box[None]), box_area(others))
    is_nested = pairwise_intersection(np, box[None], others)[0] > SAME_SPOT * smaller
    return bool((is_nested | (pairwise_iou(np, box[None], others)[0] >= LOOSE_IOU)).any())


def count_kinds(photos: Sequence[Photo], false_alarms: Sequence[ErrorCase]) -> dict[str, int]:
    counts = Counter(false_alarm_kind(photos[alarm.photo_index], alarm) for alarm in false_alarms)
    return {kind: counts[kind] for kind in FALSE_ALARM_KINDS}


def confusion_matrix(tp: Sequence[int], misses: Sequence[ErrorCase], false_alarms: Sequence[ErrorCase]) -> np.ndarray:
    """Counts [K+1,K+1] of true class (row) against predicted class; the last row and column are the background.

    The diagonal is `tp` [K]. A false alarm on a missed object of another class, at IoU 0.5, is one confusion.
    """
    matrix = np.diag([*tp, 0])
    unmatched: defaultdict[int, list[ErrorCase]] = defaultdict(list)
    for miss in misses:
        unmatched[miss.photo_index].append(miss)
        matrix[miss.label, -1] += 1
    for alarm in false_alarms:
        true_label = -1
        if candidates := [miss for miss in unmatched[alarm.photo_index] if miss.label != alarm.label]:
            boxes = to_xywh(np.array([miss.box for miss in candidates]))
            ious = mask.iou(to_xywh(alarm.box), boxes, [0] * len(candidates))[0]
            if ious.max() >= 0.5:
                confused = candidates[ious.argmax()]
                unmatched[alarm.photo_index].remove(confused)
                true_label = confused.label
                matrix[true_label, -1] -= 1
        matrix[true_label, alarm.label] += 1
    return matrix


def inspection_metrics(
    photos: Sequence[Photo], detections: Sequence[Detections], matches: Sequence[ClassMatches], criteria: Criteria
) -> dict[str, Any]:
    """Counts of defects, and of photos by their verdict.

    A photo is clean when it has no labelled defect, whatever else it shows. It is flagged when it has findings, in the
    right place or not, and passed when its verdict is `no findings`. One whose only defects are ignored objects is
    neither clean nor defective.
    """
    statuses = np.array([criteria.verdict(found)[0] for found in detections])
    is_defect, annotations = criteria.is_defect, [photo.annotations for photo in photos]
    clean = statuses[[not is_defect[gt.labels].any() for gt in annotations]]
    defective = statuses[[(is_defect[gt.labels] & ~gt.ignore).any() for gt in annotations]]

    def totals(per_class: Sequence[ClassMatches], thresholds: np.ndarray) -> list[int]:
        rows = list(map(counts_at, compress(per_class, is_defect), thresholds[is_defect], strict=True))
        return [sum(int(row[key] or 0) for row in rows) for key in ("found", "missed", "false_alarms")]

    found, missed, false_alarms = totals(matches, criteria.thresholds)
    shown = [one[(one.scores >= criteria.thresholds[one.labels]) | criteria.candidates(one)] for one in detections]
    with_review = totals(match(photos, shown, len(is_defect), only_iou50=True), criteria.review_thresholds)
    return {
        "defects": found + missed,
        "defects_found": found,
        "defects_found_share": ratio(found, found + missed),
        "false_alarms": false_alarms,
        "false_alarms_per_photo": ratio(false_alarms, len(photos)),
        "defects_found_with_review": with_review[0],
        "false_boxes_per_photo_with_review": ratio(with_review[2], len(photos)),
        "clean_photos": len(clean),
        **_share("clean_photos_flagged", clean == Status.FINDINGS),
        **_share("clean_photos_to_review", clean == Status.REVIEW),
        **_share("clean_photos_not_recognised", clean == Status.NOT_RECOGNISED),
        **_share("clean_photos_passed", clean == Status.NO_FINDINGS),
        "defective_photos": len(defective),
        **_share("defective_photos_to_review", defective == Status.REVIEW),
        **_share("defective_photos_not_recognised", defective == Status.NOT_RECOGNISED),
        **_share("defective_photos_passed", defective == Status.NO_FINDINGS),
    }


def _share(name: str, flags: np.ndarray) -> dict[str, Any]:
    count, total = int(flags.sum()), len(flags)
    return {name: count, f"{name}_share": ratio(count, total), f"{name}_interval": wilson_interval(count, total)}
