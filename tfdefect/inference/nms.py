"""From a network's dense output to one photo's detections, on the host. `ops.nms` does the same inside a graph."""

import math

import cv2
import numpy as np

from tfdefect.limits import PRE_NMS_TOP_K
from tfdefect.ops.voting import box_voting
from tfdefect.records import Examined


def top_k(scores: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """The indices of the `k` best scores, best first, and the best score that is left out."""
    order = np.argsort(-scores, kind="stable")
    return order[:k], float(scores[order[k]]) if len(order) > k else -math.inf


def multiclass_nms(
    boxes: np.ndarray,
    scores: np.ndarray,
    clip_size: np.ndarray,
    score_threshold: float,
    iou_threshold: float,
    max_detections: int,
    voting: bool = False,
) -> Examined:
    """Per-class NMS of [A,4] boxes with [A,K] scores. The arguments are those of `ops.nms.multiclass_nms`."""
    flat = scores.ravel()
    indices = np.flatnonzero(flat > score_threshold)
    best, cutoff = top_k(flat[indices], PRE_NMS_TOP_K)
    indices = indices[best]
    anchors, labels = np.divmod(indices, scores.shape[1])
    boxes = np.clip(boxes[anchors], 0, np.tile(clip_size, 2))
    valid = np.all(boxes[:, 2:] > boxes[:, :2], axis=1)
    boxes, scores, labels = boxes[valid], flat[indices[valid]], labels[valid].astype(np.int32)
    xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
    # No box affects a better one, so the best few decide the result if enough of them survive; that is far quicker.
    for count in (2 * max_detections, 4 * max_detections, PRE_NMS_TOP_K):
        keep = cv2.dnn.NMSBoxesBatched(xywh[:count], scores[:count], labels[:count], 0.0, iou_threshold)
        if len(keep) >= max_detections or count >= len(boxes):
            break
    keep = np.asarray(keep, int)[:max_detections]
    boxes = box_voting(np, boxes, scores, labels, keep, iou_threshold) if voting else boxes[keep]
    cutoff = float(scores[keep[-1]]) if len(keep) == max_detections else cutoff
    return Examined(boxes, scores[keep], labels[keep], cutoff)
