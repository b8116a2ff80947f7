"""Box geometry written once for the host, where `xp` is `numpy`, and graphs, where it is `tf.experimental.numpy`."""

from types import ModuleType
from typing import Any

Array = Any  # of `xp`


def box_area(boxes: Array) -> Array:
    """[N] areas of xyxy boxes [N,4]."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def box_diagonal(xp: ModuleType, boxes: Array) -> Array:
    """[N] diagonals of xyxy boxes [N,4]. For a long object, this hardly depends on how it is turned."""
    return xp.sqrt(xp.sum(xp.square(boxes[:, 2:] - boxes[:, :2]), axis=1))


def pairwise_intersection(xp: ModuleType, first: Array, second: Array) -> Array:
    """[M,N] areas of intersection of xyxy boxes [M,4] and [N,4]."""
    left, top = (xp.maximum(first[:, side, None], second[:, side]) for side in (0, 1))
    right, bottom = (xp.minimum(first[:, side, None], second[:, side]) for side in (2, 3))
    return xp.maximum(right - left, 0.0) * xp.maximum(bottom - top, 0.0)


def pairwise_iou(xp: ModuleType, first: Array, second: Array) -> Array:
    """[M,N] IoUs of xyxy boxes [M,4] and [N,4]; 0 for an empty box."""
    intersections = pairwise_intersection(xp, first, second)
    return intersections / xp.maximum(box_area(first)[:, None] + box_area(second) - intersections, 1e-30)


def ranks(xp: ModuleType, flags: Array) -> Array:
    """How many flags are set before each set one. Unlike TensorFlow's `arange`, it takes a length known only later."""
    return xp.cumsum(xp.asarray(flags, dtype=xp.int32), dtype=xp.int32) - 1


def positions(xp: ModuleType, values: Array) -> Array:
    """0, 1, ... for each of [N] values."""
    return ranks(xp, xp.ones_like(values))
