"""Between boxes and what a head predicts for each anchor."""

import math

import tensorflow as tf

from tfdefect.ops.boxes import centres, sizes

MAX_LOG_GROWTH = math.log(1000 / 16)  # keeps an untrained head's exponent finite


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
