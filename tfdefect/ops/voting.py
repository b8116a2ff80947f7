"""Box voting (Gidaris and Komodakis 2015). `xp` is `numpy` on the host and `tf.experimental.numpy` in a graph."""

from types import ModuleType
from typing import Any

Array = Any  # of `xp`

VOTERS = 256  # best candidates of an image; more changed nothing on IDD


def vote(xp: ModuleType, boxes: Array, scores: Array, labels: Array, kept: Array, nms_iou: float) -> Array:
    """The boxes [N,4] at the ascending indices `kept`, each moved to the mean of itself and those that it suppresses.

    The candidates come best first, and none is empty. A vote weighs its score times its IoU above `nms_iou`, so it
    fades in, and rounding cannot make a box jump.
    """
    elected, voters = kept[kept < VOTERS], boxes[:VOTERS]
    own = xp.take(boxes, elected, axis=0)
    width, height = (
        xp.maximum(
            xp.minimum(own[:, end, None], voters[:, end]) - xp.maximum(own[:, start, None], voters[:, start]), 0.0
        )
        for start, end in ((0, 2), (1, 3))
    )
    own_areas, areas = ((each[:, 2] - each[:, 0]) * (each[:, 3] - each[:, 1]) for each in (own, voters))
    overlaps = width * height / (own_areas[:, None] + areas - width * height)
    agrees = xp.equal(xp.take(labels, elected)[:, None], labels[:VOTERS]) & (overlaps > nms_iou)
    weights = xp.where(agrees, (overlaps - nms_iou) * scores[:VOTERS], xp.zeros_like(overlaps))
    total = xp.sum(weights, axis=1)[:, None]
    # Not a matrix product, which a GPU would round to TF32.
    sums = xp.stack([xp.sum(weights * voters[:, side], axis=1) for side in range(4)], axis=1)
    moved = xp.where(total > 0, sums / xp.maximum(total, 1e-30), own)
    return xp.concatenate([moved, xp.take(boxes, kept[kept >= VOTERS], axis=0)], axis=0)
