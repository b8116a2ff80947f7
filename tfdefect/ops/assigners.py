"""Which box each anchor should predict.

Assigners take padded `boxes` [B,M,4] with a `valid` mask [B,M], and return `matched` [B,A]: a box's index, or -1.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfdefect.ops.anchors import Level, anchor_boxes
from tfdefect.ops.boxes import centres, contains, iou, sizes

ATSS_CELLS = 9
ATSS_WINDOW = 5  # the nine nearest cells lie within this many rows and columns, in a corner too
PRIORITY_STEPS = 4096


def assign_by_iou(boxes: tf.Tensor, valid: tf.Tensor, anchors: tf.Tensor, threshold: float = 0.5) -> tf.Tensor:
    """Anchors that overlap a box by at least `threshold`, and each box's best anchor."""
    overlaps = tf.where(valid[..., None], iou(boxes[:, :, None], anchors), -1.0)
    closest = tf.argmax(overlaps, axis=1, output_type=tf.int32)
    matched = tf.where(tf.reduce_max(overlaps, axis=1) >= threshold, closest, -1)
    best = tf.argmax(overlaps, axis=2, output_type=tf.int32)[..., None]
    forced = _settle_claims(best, tf.reduce_max(overlaps, axis=2, keepdims=True), valid[..., None], anchors.shape[0])
    return tf.where(forced >= 0, forced, matched)


def assign_atss(boxes: tf.Tensor, valid: tf.Tensor, levels: Sequence[Level], least_side: float = 0) -> tf.Tensor:
    """ATSS (Zhang et al. 2020), and each box's best anchor.

    An anchor's centre must lie in the box, which for this counts as at least `least_side` pixels wide and high.
    Candidates come from grid arithmetic, so that the work does not grow with the number of anchors.
    """
    starts = np.cumsum([0, *map(len, levels)]).tolist()
    candidates = tf.concat(
        [start + _nearest_anchors(centres(boxes), level) for start, level in zip(starts, levels, strict=False)], axis=-1
    )
    anchors = tf.gather(anchor_boxes(levels), candidates)
    overlaps = iou(boxes[:, :, None], anchors)
    bar = tf.reduce_mean(overlaps, -1, keepdims=True) + tf.math.reduce_std(overlaps, -1, keepdims=True)
    best = tf.one_hot(tf.argmax(overlaps, axis=-1), candidates.shape[-1])
    margin = tf.nn.relu(least_side - sizes(boxes)) / 2
    reach = boxes + tf.concat([-margin, margin], axis=-1)
    claims = (overlaps >= bar) & contains(reach[:, :, None], centres(anchors)) | (best > 0)
    return _settle_claims(candidates, overlaps + best, claims & valid[..., None], starts[-1])


def _nearest_anchors(points: tf.Tensor, level: Level) -> tf.Tensor:
    """[B,M,9·S] indices, within `level`, of the anchors in the cells nearest to [B,M,2] points."""
    grid = np.array([level.columns, level.rows])
    window = np.minimum(grid, ATSS_WINDOW)
    offsets = np.stack(np.meshgrid(*map(np.arange, window)), axis=-1).reshape(-1, 2)
    position = points / level.stride
    corner = tf.minimum(tf.maximum(tf.floor(position) - ATSS_WINDOW // 2, 0), grid - window)
    cells = corner[:, :, None] + offsets
    distance = tf.reduce_sum(tf.square(cells + 0.5 - position[:, :, None]), axis=-1)
    order = tf.math.top_k(-distance, min(ATSS_CELLS, len(offsets))).indices
    nearest = tf.gather(tf.cast(cells[..., 1] * level.columns + cells[..., 0], tf.int32), order, batch_dims=2)
    anchors = nearest[..., None] * len(level.shapes) + tf.range(len(level.shapes))
    return tf.reshape(anchors, [*points.shape[:2], -1])


def _settle_claims(candidates: tf.Tensor, priority: tf.Tensor, claims: tf.Tensor, anchors: int) -> tf.Tensor:
    """`matched` from each box's [B,M,C] claims on candidate anchors; the higher priority (0 to 2) wins."""
    batch, count, _ = candidates.shape
    keys = tf.where(claims, tf.cast(priority * PRIORITY_STEPS, tf.int32) * count + tf.range(count)[:, None], -1)
    indices = tf.reshape(candidates + tf.range(batch)[:, None, None] * anchors, [-1, 1])
    winners = tf.tensor_scatter_nd_max(tf.fill([batch * anchors], -1), indices, tf.reshape(keys, [-1]))
    return tf.reshape(tf.where(winners >= 0, winners % count, -1), [batch, anchors])
