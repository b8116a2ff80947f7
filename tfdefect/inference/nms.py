"""From a network's dense output to one photo's detections, on the host. `ops.nms` is its twin inside a graph."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tfdefect.config import CANDIDATES
from tfdefect.ops.voting import vote
from tfdefect.records import Detections


@dataclass(frozen=True, eq=False, slots=True)
class Selected(Detections):
    cutoff: float  # a limit on their number may have dropped detections that score this much, but no more


def cutoff_of(found: Detections) -> float:
    return found.cutoff if isinstance(found, Selected) else -math.inf


def best_of(scores: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """The indices of the `most` best scores, best first, and the best score that is left out."""
    order = np.argsort(-scores, kind="stable")
    return order[:most], float(scores[order[most]]) if len(order) > most else -math.inf


def select(
    boxes: np.ndarray,
    scores: np.ndarray,
    extent: np.ndarray,
    score_floor: float,
    nms_iou: float,
    most: int,
    voting: bool = False,
) -> Selected:
    """Per-class NMS of [A,4] boxes with [A,K] scores, after clipping them to `extent` (width, height)."""
    flat = scores.ravel()
    pairs = np.flatnonzero(flat > score_floor)
    best, cutoff = best_of(flat[pairs], CANDIDATES)
    pairs = pairs[best]
    anchors, labels = np.divmod(pairs, scores.shape[1])
    found = Detections(np.clip(boxes[anchors], 0, np.tile(extent, 2)), flat[pairs], labels.astype(np.int32))
    found = found[np.all(found.boxes[:, 2:] > found.boxes[:, :2], axis=1)]
    corner_and_size = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).astype(np.float64)
    # No box affects a better one, so the best few settle the answer if enough of them survive; that is far quicker.
    for count in (2 * most, 4 * most, CANDIDATES):
        kept = cv2.dnn.NMSBoxesBatched(
            corner_and_size[:count], found.scores[:count], found.labels[:count], 0.0, nms_iou
        )
        if len(kept) >= most or count >= len(found):
            break
    kept = np.asarray(kept, int)[:most]
    boxes = vote(np, found.boxes, found.scores, found.labels, kept, nms_iou) if voting else found.boxes[kept]
    cutoff = float(found.scores[kept[-1]]) if len(kept) == most else cutoff
    return Selected(boxes, found.scores[kept], found.labels[kept], cutoff)
