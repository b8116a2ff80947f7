"""Matching of anchors to ground-truth boxes. The batch size B and the number of boxes M may be unknown, and M zero."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tfdefect.ops.anchors import Level, anchor_boxes
from tfdefect.ops.boxes import centres, contains, iou, sizes

ATSS_TOP_K = 9  # candidate cells on each level
ATSS_WINDOW = 5  # the nine nearest cells lie within this many rows and columns, in a corner too
PRIORITY_STEPS = 4096
TIE = 1e-3  # IoUs that differ by less than this share are equal but for rounding


def assign_by_iou(boxes: tf.Tensor, valid: tf.Tensor, anchors: tf.Tensor, threshold: float = 0.5) -> tf.Tensor:
    """Match the anchors that overlap a box enough, and all those that tie for a box's best, as detectron2 does.

    A small box lies whole in several equal anchors. One that is the best of two boxes goes to the nearer, and a box
    that is left with none takes the best of those that no other box needs.

    Args:
        boxes: [B,M,4] ground truth, xyxy in input pixels.
        valid: [B,M] bool, false for padding.
        anchors: [A,4] xyxy in input pixels.
        threshold: The lowest IoU of a match.

    Returns:
        [B,A] int32: the index of each anchor's box, or -1 for background.
    """
    boxes, valid = _pad_if_maybe_empty(boxes, valid)
    ious = tf.where(valid[..., None], iou(boxes[:, :, None], anchors), -1.0)
    best_box = tf.argmax(ious, axis=1, output_type=tf.int32)
    matches = tf.where(tf.reduce_max(ious, axis=1) >= threshold, best_box, -1)
    is_best = (ious > 0) & (ious >= (1 - TIE) * tf.reduce_max(ious, axis=2, keepdims=True))
    distances = tf.reduce_sum(tf.square(centres(boxes)[:, :, None] - centres(anchors)), axis=-1)
    is_needed = tf.reduce_any(is_best, axis=1)
    nearest_box = tf.argmin(tf.where(is_best, distances, np.inf), axis=1, output_type=tf.int32)
    matches = tf.where(is_needed, nearest_box, matches)

    box_indices = tf.range(keras.ops.shape(boxes)[1])[:, None]
    is_left_out = valid[..., None] & ~tf.reduce_any(tf.equal(matches[:, None], box_indices), axis=2, keepdims=True)
    free_ious = tf.where(is_needed[:, None], -1.0, ious)
    free_anchor = tf.argmax(free_ious, axis=2, output_type=tf.int32)[..., None]
    free_iou = tf.reduce_max(free_ious, axis=2, keepdims=True)
    fallbacks = _resolve_matches(free_anchor, free_iou, is_left_out & (free_iou > 0), anchors.shape[0])
    return tf.where(fallbacks >= 0, fallbacks, matches)


def assign_atss(boxes: tf.Tensor, valid: tf.Tensor, levels: Sequence[Level], least_side: float = 0) -> tf.Tensor:
    """Match anchors by ATSS (Zhang et al. 2020), and each box's best anchor.

    Candidates come from grid arithmetic, so that the work does not grow with the number of anchors.

    Args:
        boxes: [B,M,4] ground truth, xyxy in input pixels. All are finite, the padding too.
        valid: [B,M] bool, false for padding.
        levels: The anchors' grids, as from `anchors.cstd_levels`.
        least_side: An anchor's centre must lie in its box, which counts as at least this many pixels wide and high.

    Returns:
        [B,A] int32: the index of each anchor's box, or -1 for background.
    """
    boxes, valid = _pad_if_maybe_empty(boxes, valid)
    starts = np.cumsum([0, *map(len, levels)]).tolist()
    candidates = tf.concat(
        [start + _nearest_anchors(centres(boxes), level) for start, level in zip(starts, levels, strict=False)], axis=-1
    )
    anchors = tf.gather(anchor_boxes(levels), candidates)
    ious = iou(boxes[:, :, None], anchors)
    iou_threshold = tf.reduce_mean(ious, -1, keepdims=True) + tf.math.reduce_std(ious, -1, keepdims=True)
    is_best = tf.one_hot(tf.argmax(ious, axis=-1), candidates.shape[-1])
    margin = tf.nn.relu(least_side - sizes(boxes)) / 2
    enlarged = boxes + tf.concat([-margin, margin], axis=-1)
    is_positive = (ious >= iou_threshold) & contains(enlarged[:, :, None], centres(anchors)) | (is_best > 0)
    return _resolve_matches(candidates, ious + is_best, is_positive & valid[..., None], starts[-1])


def _pad_if_maybe_empty(boxes: tf.Tensor, valid: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Append a box of padding unless M is known to be positive: no box is the best of none."""
    if boxes.shape[1]:
        return boxes, valid
    return tf.pad(boxes, [[0, 0], [0, 1], [0, 0]]), tf.pad(valid, [[0, 0], [0, 1]])


def _nearest_anchors(points: tf.Tensor, level: Level) -> tf.Tensor:
    """[B,M,9·S] indices, within `level`, of the anchors in the cells nearest to [B,M,2] points."""
    grid = np.array([level.columns, level.rows])
    window = np.minimum(grid, ATSS_WINDOW)
    offsets = np.stack(np.meshgrid(*map(np.arange, window)), axis=-1).reshape(-1, 2)
    top_k = min(ATSS_TOP_K, len(offsets))
    position = points / level.stride
    corner = tf.minimum(tf.maximum(tf.floor(position) - ATSS_WINDOW // 2, 0), grid - window)
    cells = corner[:, :, None] + offsets
    distance = tf.reduce_sum(tf.square(cells + 0.5 - position[:, :, None]), axis=-1)
    order = tf.math.top_k(-distance, top_k).indices
    nearest = tf.gather(tf.cast(cells[..., 1] * level.columns + cells[..., 0], tf.int32), order, batch_dims=2)
    anchors = nearest[..., None] * len(level.shapes) + tf.range(len(level.shapes))
    return tf.reshape(anchors, [*keras.ops.shape(points)[:2], top_k * len(level.shapes)])


def _resolve_matches(candidates: tf.Tensor, priority: tf.Tensor, is_positive: tf.Tensor, num_anchors: int) -> tf.Tensor:
    """[B,A] matches from each box's [B,M,C] candidates. The higher priority (0 to 2) wins a contested anchor."""
    batch_size, num_boxes, _ = keras.ops.shape(candidates)
    keys = tf.cast(priority * PRIORITY_STEPS, tf.int32) * num_boxes + tf.range(num_boxes)[:, None]
    keys = tf.where(is_positive, keys, -1)
    indices = tf.reshape(candidates + tf.range(batch_size)[:, None, None] * num_anchors, [-1, 1])
    best_keys = tf.tensor_scatter_nd_max(tf.fill([batch_size * num_anchors], -1), indices, tf.reshape(keys, [-1]))
    return tf.reshape(tf.where(best_keys >= 0, best_keys % num_boxes, -1), [batch_size, num_anchors])
