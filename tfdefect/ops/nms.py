"""Per-class non-maximum suppression inside a graph."""

import tensorflow as tf

from tfdefect.config import CANDIDATES
from tfdefect.ops.boxes import sizes
from tfdefect.ops.voting import vote


def select(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    extent: tf.Tensor,
    score_floor: float,
    nms_iou: float,
    most: int,
    voting: bool = False,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Boxes [N,4], scores and labels kept of [A,4] boxes with [A,K] scores, clipped to `extent` (width, height)."""
    flat, classes = tf.reshape(scores, [-1]), tf.shape(scores)[1]
    scores, pairs = tf.math.top_k(flat, tf.minimum(CANDIDATES, tf.size(flat)))
    boxes, labels = tf.clip_by_value(tf.gather(boxes, pairs // classes), 0, tf.tile(extent, [2])), pairs % classes
    usable = tf.where(tf.reduce_all(sizes(boxes) > 0, axis=1) & (scores > score_floor))[:, 0]
    boxes, scores, labels = (tf.gather(values, usable) for values in (boxes, scores, labels))
    apart = boxes + tf.cast(labels, tf.float32)[:, None] * tf.reduce_max(extent)  # no two classes overlap
    kept = tf.image.non_max_suppression(apart, scores, most, nms_iou)
    boxes = vote(tf.experimental.numpy, boxes, scores, labels, kept, nms_iou) if voting else tf.gather(boxes, kept)
    return boxes, tf.gather(scores, kept), tf.gather(labels, kept)
