"""Between boxes and what a head predicts for each anchor."""

from __future__ import annotations

import math

import tensorflow as tf

from tfdefect.ops.boxes import centres, sizes

MAX_LOG_GROWTH = math.log(1000 / 16)  # keeps an untrained head's exponent finite
DISTANCE_BINS = 17
FIRST_BIN = -1  # in strides: a box smaller than a cell may miss the cell's centre


def encode_deltas(boxes: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """[...,4] centre offsets, in anchor sizes, and log size ratios."""
    offsets = (centres(boxes) - centres(anchors)) / sizes(anchors)
    return tf.concat([offsets, tf.math.log(tf.maximum(sizes(boxes), 1e-3) / sizes(anchors))], axis=-1)


def decode_deltas(deltas: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """The inverse of `encode_deltas`."""
    offsets, growth = tf.split(deltas, 2, axis=-1)  # OpenVINO's INT8 optimiser fails on `[..., :2]` after a product
    centre = centres(anchors) + offsets * sizes(anchors)
    half = tf.exp(tf.minimum(growth, MAX_LOG_GROWTH)) * (sizes(anchors) / 2)
    return tf.concat([centre - half, centre + half], axis=-1)


def encode_distances(boxes: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """[...,4] distances from a cell's centre to the box's left, top, right and bottom, as fractional bin numbers."""
    distances = tf.concat([centres(cells) - boxes[..., :2], boxes[..., 2:] - centres(cells)], axis=-1)
    return tf.clip_by_value(distances / sizes(cells)[..., :1] - FIRST_BIN, 0, DISTANCE_BINS - 1)


def decode_distances(logits: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """[B,A,4] boxes from [B,A,4·bins] logits: each side lies at the mean of its distribution."""
    shares = tf.nn.softmax(tf.reshape(logits, [-1, DISTANCE_BINS]))
    bins = tf.range(FIRST_BIN, FIRST_BIN + DISTANCE_BINS, dtype=tf.float32)
    distances = tf.reshape(tf.reduce_sum(shares * bins, axis=-1), [-1, cells.shape[0], 4])
    # Signs instead of a subtraction, which OpenVINO's INT8 optimiser turns into empty boxes.
    corners = tf.tile(centres(cells), [1, 2]) + distances * (sizes(cells)[..., :1] * [-1, -1, 1, 1])
    return tf.concat([corners[..., :2], tf.maximum(corners[..., 2:], corners[..., :2])], axis=-1)
