"""Per-class non-maximum suppression inside a graph."""

import tensorflow as tf

from tfdefect.limits import PRE_NMS_TOP_K
from tfdefect.ops.boxes import sizes
from tfdefect.ops.voting import box_voting


def multiclass_nms(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    clip_size: tf.Tensor,
    score_threshold: float,
    iou_threshold: float,
    max_detections: int,
    voting: bool = False,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Per-class NMS of one image.

    Args:
        boxes: [A,4] xyxy in pixels.
        scores: [A,K], one for each class.
        clip_size: The [2] width and height to which boxes are clipped.
        score_threshold: Only higher scores are kept.
        iou_threshold: A box that overlaps a better one of its class by more is dropped.
        max_detections: The largest N.
        voting: Whether each kept box moves to the weighted mean of those that it suppresses.

    Returns:
        Boxes [N,4], scores [N] and labels [N], best first.
    """
    return nms_with_cutoff(boxes, scores, clip_size, score_threshold, iou_threshold, max_detections, voting)[:3]


def nms_with_cutoff(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    clip_size: tf.Tensor,
    score_threshold: float,
    iou_threshold: float,
    max_detections: int,
    voting: bool = False,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """`multiclass_nms`, and the best score that one of its limits may have dropped, or 0."""
    num_classes = tf.shape(scores)[1]
    scores, indices, cutoff = top_k(tf.reshape(scores, [-1]), PRE_NMS_TOP_K)
    anchors, labels = indices // num_classes, indices % num_classes
    boxes = tf.clip_by_value(tf.gather(boxes, anchors), 0, tf.tile(clip_size, [2]))
    valid = tf.where(tf.reduce_all(sizes(boxes) > 0, axis=1) & (scores > score_threshold))[:, 0]
    boxes, scores, labels = (tf.gather(values, valid) for values in (boxes, scores, labels))
    offset_boxes = boxes + tf.cast(labels, tf.float32)[:, None] * tf.reduce_max(clip_size)  # no two classes overlap
    keep = tf.image.non_max_suppression(offset_boxes, scores, max_detections, iou_threshold)
    if voting:
        boxes = box_voting(tf.experimental.numpy, boxes, scores, labels, keep, iou_threshold)
    else:
        boxes = tf.gather(boxes, keep)
    scores = tf.gather(scores, keep)
    cutoff = tf.maximum(tf.where(cutoff > score_threshold, cutoff, 0.0), tf.reduce_sum(scores[max_detections - 1 :]))
    return boxes, scores, tf.gather(labels, keep), cutoff


def top_k(scores: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Up to `k` of the best of [N] scores, their indices, and the best score that is left out, or 0."""
    best, indices = tf.math.top_k(scores, tf.minimum(k + 1, tf.size(scores)))
    return best[:k], indices[:k], tf.reduce_sum(best[k:])
