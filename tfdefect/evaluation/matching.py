"""Which detection found which object. pycocotools does the matching; this feeds it and flattens its answer."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tfdefect.records import Detections, Photo

COCO_NAMES = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
# The CSTD paper's sizes, as shares of the photo's area. pycocotools includes both ends of a range.
SIZES = {
    "small": (0.0, float(np.nextafter(0.005, 0))),
    "medium": (0.005, 0.02),
    "large": (float(np.nextafter(0.02, 1)), sys.float_info.max),
}


@dataclass(frozen=True, eq=False)
class ClassMatches:
    """One class's D detections, best score first, and its G objects. The T IoU thresholds start at 0.5."""

    scores: np.ndarray  # [D]
    photos: np.ndarray  # [D] index of each detection's photo
    rows: np.ndarray  # [D] its index among that photo's detections
    hits: np.ndarray  # [T,D] bool
    false_alarms: np.ndarray  # [T,D] bool; a detection of an ignored object is neither this nor a hit
    object_photos: np.ndarray  # [G] index of each object's photo
    object_rows: np.ndarray  # [G] its index among that photo's annotations
    object_scores: np.ndarray  # [G] score of the detection that found it at IoU 0.5; -inf where none did

    @property
    def objects(self) -> int:
        return len(self.object_scores)

    def within(self, photo_mask: np.ndarray) -> ClassMatches:
        """The part that lies in the photos marked in a bool array [photos]."""
        found, labelled = photo_mask[self.photos], photo_mask[self.object_photos]
        return ClassMatches(
            *(values[..., found] for values in (self.scores, self.photos, self.rows, self.hits, self.false_alarms)),
            *(values[labelled] for values in (self.object_photos, self.object_rows, self.object_scores)),
        )


def match(
    photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int, *, only_iou50: bool = False
) -> list[ClassMatches]:
    """Each class's matches over objects of any size."""
    matcher = _Matcher(photos, detections, num_classes)
    matcher.run(areas=matcher.coco.params.areaRng[:1], only_iou50=only_iou50)
    return matcher.by_class()


def match_by_size(
    photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int
) -> dict[str, list[ClassMatches]]:
    """Each class's matches at IoU 0.5, for each of `SIZES`."""
    matcher = _Matcher(photos, detections, num_classes, relative_areas=True)
    matcher.run(areas=list(SIZES.values()), only_iou50=True)
    return {name: matcher.by_class(area) for area, name in enumerate(SIZES)}


def match_with_coco_summary(
    photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int
) -> tuple[list[ClassMatches], dict[str, float | None]]:
    """What `match` gives, and COCO's twelve numbers."""
    matcher = _Matcher(photos, detections, num_classes)
    matcher.run(areas=matcher.coco.params.areaRng)
    with contextlib.redirect_stdout(io.StringIO()):
        matcher.coco.accumulate()
        matcher.coco.summarize()
    numbers = [None if value < 0 else float(value) for value in matcher.coco.stats]
    return matcher.by_class(), dict(zip(COCO_NAMES, numbers, strict=True))


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """xyxy [N,4] as COCO's float64 x, y, width, height."""
    boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


class _Matcher:
    def __init__(
        self, photos: Sequence[Photo], detections: Sequence[Detections], num_classes: int, relative_areas: bool = False
    ) -> None:
        if len(photos) != len(detections):
            raise ValueError(f"{len(photos)} photos need as many Detections, not {len(detections)}")
        # pycocotools breaks ties between scores by image id, so the ids given to it keep the order of the photos' own.
        order = sorted(range(len(photos)), key=lambda index: (isinstance(photos[index].id, str), photos[index].id))
        self.objects: list[dict[str, Any]] = []
        self.found: list[dict[str, Any]] = []
        for image_id, index in enumerate(order):
            photo, found = photos[index], detections[index]
            labelled = photo.annotations
            if not (np.isfinite(found.boxes).all() and np.isfinite(found.scores).all()):
                raise ValueError(f"the detections of {photo.path} are not finite")
            if len(found) and not 0 <= found.labels.min() <= found.labels.max() < num_classes:
                raise ValueError(f"the detections of {photo.path} have labels outside 0..{num_classes - 1}")
            unit = photo.width * photo.height if relative_areas else 1
            for row, entry in enumerate(_add(self.objects, labelled.boxes, labelled.labels, image_id, index, unit)):
                entry["iscrowd"] = labelled.crowd is not None and bool(labelled.crowd[row])
                if labelled.ignore[row]:
                    entry["area"] = -1.0  # outside every range: ignored, yet matched by plain IoU unless a crowd
                elif labelled.areas is not None and not relative_areas:
                    entry["area"] = float(labelled.areas[row])
            entries = _add(self.found, found.boxes, found.labels, image_id, index, unit)
            for entry, score in zip(entries, found.scores.tolist(), strict=True):
                entry["score"] = score
        with contextlib.redirect_stdout(io.StringIO()):
            self.coco = COCOeval(*(_index(e, len(photos), num_classes) for e in (self.objects, self.found)), "bbox")

    def run(self, areas: Sequence[Sequence[float]], only_iou50: bool = False) -> None:
        self.coco.params.areaRng = areas
        if only_iou50:
            self.coco.params.iouThrs = self.coco.params.iouThrs[:1]
        with contextlib.redirect_stdout(io.StringIO()):
            self.coco.evaluate()

    def by_class(self, area: int = 0) -> list[ClassMatches]:
        params = self.coco.params
        cells = np.array(self.coco.evalImgs, object).reshape(len(params.catIds), len(params.areaRng), -1)
        return [self._flatten([cell for cell in row if cell]) for row in cells[:, area]]

    def _flatten(self, cells: list[dict[str, Any]]) -> ClassMatches:
        none = np.zeros((len(self.coco.params.iouThrs), 0))
        found = [self.found[number - 1] for cell in cells for number in cell["dtIds"]]
        scores = np.array([entry["score"] for entry in found], np.float64)
        order = np.argsort(-scores, kind="stable")
        matched, ignored = (
            np.concatenate([none, *(cell[key] for cell in cells)], axis=1)[:, order] > 0
            for key in ("dtMatches", "dtIgnore")
        )
        objects = [
            (self.objects[number - 1], int(finder))
            for cell in cells
            for number, finder, skip in zip(cell["gtIds"], cell["gtMatches"][0], cell["gtIgnore"], strict=True)
            if not skip
        ]
        return ClassMatches(
            scores=scores[order],
            photos=np.array([entry["photo"] for entry in found], int)[order],
            rows=np.array([entry["row"] for entry in found], int)[order],
            hits=matched & ~ignored,
            false_alarms=~matched & ~ignored,
            object_photos=np.array([entry["photo"] for entry, _ in objects], int),
            object_rows=np.array([entry["row"] for entry, _ in objects], int),
            object_scores=np.array([self.found[finder - 1]["score"] if finder else -np.inf for _, finder in objects]),
        )


def _add(
    entries: list[dict[str, Any]], boxes: np.ndarray, labels: np.ndarray, image_id: int, photo: int, unit_area: int
) -> list[dict[str, Any]]:
    added = [
        {
            "id": len(entries) + row + 1,  # pycocotools reads id 0 as "unmatched"
            "image_id": image_id,
            "category_id": label,
            "bbox": box,
            "area": box[2] * box[3] / unit_area,
            "photo": photo,
            "row": row,
        }
        for row, (box, label) in enumerate(zip(to_xywh(boxes).tolist(), labels.tolist(), strict=True))
    ]
    entries += added
    return added


def _index(entries: list[dict[str, Any]], num_photos: int, num_classes: int) -> COCO:
    index = COCO()
    index.dataset = {
        "images": [{"id": number} for number in range(num_photos)],
        "categories": [{"id": number} for number in range(num_classes)],
        "annotations": entries,
    }
    index.createIndex()
    return index
