"""Matching of detections to ground truth. pycocotools does the matching; this converts its input and output."""

import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tfdefect.records import Detections, Photo

COCO_METRICS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
AP_DETECTIONS = 100
# The CSTD paper's object sizes, as fractions of the photo's area. pycocotools includes both ends of a range.
RELATIVE_AREA_RANGES = {
    "small": (0.0, float(np.nextafter(0.005, 0))),
    "medium": (0.005, 0.02),
    "large": (float(np.nextafter(0.02, 1)), sys.float_info.max),
}


@dataclass(frozen=True, eq=False)
class ClassMatches:
    """One class's D detections, highest score first, and its G ground-truth boxes, at T IoU thresholds from 0.5 up."""

    scores: np.ndarray  # [D]
    photo_indices: np.ndarray  # [D]
    box_indices: np.ndarray  # [D] index among the photo's detections
    tp: np.ndarray  # [T,D] bool, true positives
    fp: np.ndarray  # [T,D] bool, false positives; a detection of an ignored object is neither
    in_ap: np.ndarray  # [D] bool: among its photo's 100 best of the class, which alone count in an AP
    gt_photo_indices: np.ndarray  # [G]
    gt_box_indices: np.ndarray  # [G] index among the photo's annotations
    gt_scores: np.ndarray  # [G] score of the detection matched at IoU 0.5; -inf if there is none

    @property
    def num_gt(self) -> int:
        return len(self.gt_scores)

    def subset(self, photo_mask: np.ndarray) -> ClassMatches:
        """The matches in the photos that a bool array [num_photos] selects."""
        keep, keep_gt = photo_mask[self.photo_indices], photo_mask[self.gt_photo_indices]
        return ClassMatches(
            *(values[keep] for values in (self.scores, self.photo_indices, self.box_indices)),
            *(values[..., keep] for values in (self.tp, self.fp, self.in_ap)),
            *(values[keep_gt] for values in (self.gt_photo_indices, self.gt_box_indices, self.gt_scores)),
        )


def match(
    photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int, *, only_iou50: bool = False
) -> list[ClassMatches]:
    """Each class's matches over objects of any size."""
    evaluator = _coco_evaluator(photos, detections, num_classes)
    evaluator.params.areaRng = evaluator.params.areaRng[:1]
    return _evaluate(evaluator, only_iou50)[0]


def match_for_ap(photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int) -> list[ClassMatches]:
    """`match` without the detections that no AP counts, which is quicker."""

    def best(found: Detections) -> Detections:
        found = found[np.argsort(-found.scores, kind="stable")]
        is_class = found.labels[:, None] == np.unique(found.labels)
        return found[(is_class.cumsum(axis=0) * is_class).sum(axis=1) <= AP_DETECTIONS]

    return match(photos, list(map(best, detections)), num_classes)


def match_by_size(
    photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int
) -> dict[str, list[ClassMatches]]:
    """Each class's matches at IoU 0.5, for each of `RELATIVE_AREA_RANGES`."""
    evaluator = _coco_evaluator(photos, detections, num_classes, relative_areas=True)
    evaluator.params.areaRng = list(RELATIVE_AREA_RANGES.values())
    return dict(zip(RELATIVE_AREA_RANGES, _evaluate(evaluator, only_iou50=True, num_areas=3), strict=True))


def match_with_coco_summary(
    photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int
) -> tuple[list[ClassMatches], dict[str, float | None]]:
    """The result of `match`, and COCO's twelve summary metrics."""
    evaluator = _coco_evaluator(photos, detections, num_classes)
    matches = _evaluate(evaluator)[0]
    with redirect_stdout(io.StringIO()):
        evaluator.accumulate()
        evaluator.summarize()
    stats = [None if value < 0 else float(value) for value in evaluator.stats]
    return matches, dict(zip(COCO_METRICS, stats, strict=True))


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """xyxy [N,4] as COCO's float64 x, y, width, height."""
    boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def _coco_evaluator(
    photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int, relative_areas: bool = False
) -> COCOeval:
    if len(photos) != len(detections):
        raise ValueError(f"{len(photos)} photos need as many Detections, not {len(detections)}")
    # pycocotools breaks ties between scores by image id, so its ids must keep the order of the photos' own.
    order = sorted(range(len(photos)), key=lambda index: (isinstance(photos[index].id, str), photos[index].id))
    ground_truth, results = [], []
    for image_id, index in enumerate(order):
        photo, gt, predicted = photos[index], photos[index].annotations, detections[index]
        if not (np.isfinite(predicted.boxes).all() and np.isfinite(predicted.scores).all()):
            raise ValueError(f"the detections of {photo.path} are not finite")
        if len(predicted) and not 0 <= predicted.labels.min() <= predicted.labels.max() < num_classes:
            raise ValueError(f"the detections of {photo.path} have labels outside 0..{num_classes - 1}")
        unit_area = photo.width * photo.height if relative_areas else 1
        ids = {"image_id": image_id, "photo_index": index}
        for row, entry in enumerate(_coco_entries(gt.boxes, gt.labels, ids, unit_area)):
            if gt.ignore[row]:
                entry["area"] = -1.0  # outside every range: ignored, yet matched by plain IoU unless a crowd
            elif gt.areas is not None and not relative_areas:
                entry["area"] = float(gt.areas[row])
            ground_truth.append(entry | {"iscrowd": gt.crowd is not None and bool(gt.crowd[row])})
        for row, entry in enumerate(_coco_entries(predicted.boxes, predicted.labels, ids, unit_area)):
            results.append(entry | {"score": float(predicted.scores[row])})
    return COCOeval(*(_coco_dataset(entries, len(photos), num_classes) for entries in (ground_truth, results)), "bbox")


def _coco_entries(boxes: np.ndarray, labels: np.ndarray, ids: dict[str, int], unit_area: int) -> list[dict[str, Any]]:
    return [
        {**ids, "category_id": label, "bbox": box, "area": box[2] * box[3] / unit_area, "box_index": row}
        for row, (box, label) in enumerate(zip(to_xywh(boxes).tolist(), labels.tolist(), strict=True))
    ]


def _coco_dataset(entries: list[dict[str, Any]], num_photos: int, num_classes: int) -> COCO:
    for id, entry in enumerate(entries, 1):  # pycocotools reads id 0 as "unmatched"
        entry["id"] = id
    coco = COCO()
    coco.dataset = {
        "images": [{"id": id} for id in range(num_photos)],
        "categories": [{"id": id} for id in range(num_classes)],
        "annotations": entries,
    }
    with redirect_stdout(io.StringIO()):
        coco.createIndex()
    return coco


def _evaluate(evaluator: COCOeval, only_iou50: bool = False, num_areas: int = 1) -> list[list[ClassMatches]]:
    """The matches by area range (the first `num_areas`), then by class."""
    params = evaluator.params
    params.maxDets = [*params.maxDets, sys.maxsize]  # matching follows the last, and COCO's metrics the first three
    if only_iou50:
        params.iouThrs = params.iouThrs[:1]
    with redirect_stdout(io.StringIO()):
        evaluator.evaluate()
    per_image = np.array(evaluator.evalImgs, object).reshape(len(params.catIds), len(params.areaRng), -1)
    return [
        [_class_matches(evaluator, list(filter(None, images))) for images in per_image[:, area]]
        for area in range(num_areas)
    ]


def _class_matches(evaluator: COCOeval, images: list[dict[str, Any]]) -> ClassMatches:
    """Concatenate one class's entries of `COCOeval.evalImgs`."""
    results = evaluator.cocoDt.loadAnns([id for image in images for id in image["dtIds"]])
    scores = np.array([entry["score"] for entry in results], np.float64)
    order = np.argsort(-scores, kind="stable")
    empty = np.zeros((len(evaluator.params.iouThrs), 0))
    matched, ignored = (
        np.concatenate([empty, *(image[key] for image in images)], axis=1)[:, order] > 0
        for key in ("dtMatches", "dtIgnore")
    )
    ground_truth = [
        (evaluator.cocoGt.anns[id], evaluator.cocoDt.anns[int(match_id)]["score"] if match_id else -np.inf)
        for image in images
        for id, match_id, ignore in zip(image["gtIds"], image["gtMatches"][0], image["gtIgnore"], strict=True)
        if not ignore
    ]
    return ClassMatches(
        scores=scores[order],
        photo_indices=np.array([entry["photo_index"] for entry in results], int)[order],
        box_indices=np.array([entry["box_index"] for entry in results], int)[order],
        tp=matched & ~ignored,
        fp=~matched & ~ignored,
        in_ap=np.array([rank < AP_DETECTIONS for image in images for rank in range(len(image["dtIds"]))], bool)[order],
        gt_photo_indices=np.array([entry["photo_index"] for entry, _ in ground_truth], int),
        gt_box_indices=np.array([entry["box_index"] for entry, _ in ground_truth], int),
        gt_scores=np.array([score for _, score in ground_truth]),
    )
