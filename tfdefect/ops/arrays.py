"""Box geometry written once for the host, where `xp` is `numpy`, and graphs, where it is `tf.experimental.numpy`."""

from types import ModuleType
from typing import Any

Array = Any  # of `xp`


def box_area(boxes: Array) -> Array:
    """[N] areas of xyxy boxes [N,4]."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def pairwise_intersection(xp: ModuleType, first: Array, second: Array) -> Array:
    """[M,N] areas of intersection of xyxy boxes [M,4] and [N,4]."""
    left, top = (xp.maximum(first[:, side, None], second[:, side]) for side in (0, 1))
    right, bottom = (xp.minimum(first[:, side, None], second[:, side]) for side in (2, 3))
    return xp.maximum(right - left, 0.0) * xp.maximum(bottom - top, 0.0)
