"""The box coder: between boxes and the deltas that a head predicts for each anchor."""

import math

import tensorflow as tf

from tfdefect.ops.boxes import centres, sizes

SCALE_CLAMP = math.log(1000 / 16)  # keeps an untrained head's exponent finite


def encode_deltas(boxes: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """The regression targets that take anchors to boxes.

    Args:
        boxes, anchors: [...,4] xyxy in pixels, whose leading axes broadcast.

    Returns:
        [...,4] deltas: the centre's x and y offsets in anchor sizes, then the log ratios of width and height.
    """
    offsets = (centres(boxes) - centres(anchors)) / sizes(anchors)
    return tf.concat([offsets, tf.math.log(tf.maximum(sizes(boxes), 1e-3) / sizes(anchors))], axis=-1)


def decode_deltas(deltas: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """The inverse of `encode_deltas`.

    Args:
        deltas: [...,4], as `encode_deltas` gives them.
        anchors: [...,4] xyxy in pixels.

    Returns:
        [...,4] xyxy boxes in pixels, at most 62.5 times as wide and high as their anchors.
    """
    offsets, log_scale = tf.split(deltas, 2, axis=-1)  # OpenVINO's INT8 optimiser fails on `[..., :2]` after a product
    centre = centres(anchors) + offsets * sizes(anchors)
    half = tf.exp(tf.minimum(log_scale, SCALE_CLAMP)) * (sizes(anchors) / 2)
    return tf.concat([centre - half, centre + half], axis=-1)
