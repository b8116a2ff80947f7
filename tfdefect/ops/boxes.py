"""Geometry of [...,4] xyxy boxes. Leading axes broadcast, so `a[:, None]` against `b[None]` gives every pair."""

import math

import tensorflow as tf

EPSILON = 1e-7


def sizes(boxes: tf.Tensor) -> tf.Tensor:
    """[...,2] widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: tf.Tensor) -> tf.Tensor:
    """[...,2] x and y."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: tf.Tensor) -> tf.Tensor:
    left, top, right, bottom = tf.unstack(boxes, 4, axis=-1)
    return (right - left) * (bottom - top)


def intersection(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    a, b = tf.unstack(first, 4, axis=-1), tf.unstack(second, 4, axis=-1)
    width = tf.minimum(a[2], b[2]) - tf.maximum(a[0], b[0])
    height = tf.minimum(a[3], b[3]) - tf.maximum(a[1], b[1])
    return tf.nn.relu(width) * tf.nn.relu(height)


def iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Intersection over union.

    Args:
        first, second: [...,4] xyxy boxes whose leading axes broadcast.

    Returns:
        [...] values from 0 to 1; 0 for an empty box.
    """
    overlap = intersection(first, second)
    return overlap / (area(first) + area(second) - overlap + EPSILON)


def contains(boxes: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Whether each [...,2] point lies strictly inside its box."""
    left, top, right, bottom = tf.unstack(boxes, 4, axis=-1)
    x, y = tf.unstack(points, 2, axis=-1)
    return (x > left) & (x < right) & (y > top) & (y < bottom)


def complete_iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """`iou` less the penalties for centre distance and aspect ratio (Zheng et al. 2020); α carries no gradient."""
    overlap = iou(first, second)
    enclosing_size = tf.maximum(first[..., 2:], second[..., 2:]) - tf.minimum(first[..., :2], second[..., :2])
    distance = tf.reduce_sum(tf.square(centres(first) - centres(second)), axis=-1)
    diagonal = tf.reduce_sum(tf.square(enclosing_size), axis=-1) + EPSILON
    aspect = 4 / math.pi**2 * tf.square(_aspect_angle(first) - _aspect_angle(second))
    alpha = tf.stop_gradient(aspect / (1 - overlap + aspect + EPSILON))
    return overlap - distance / diagonal - alpha * aspect


def _aspect_angle(boxes: tf.Tensor) -> tf.Tensor:
    width, height = tf.unstack(tf.maximum(sizes(boxes), 1e-4), 2, axis=-1)
    return tf.atan(width / height)
