"""Box voting (Gidaris and Komodakis 2015). `xp` is `numpy` on the host and `tf.experimental.numpy` in a graph."""

from types import ModuleType

from tfdefect.ops.arrays import Array, pairwise_iou

TOP_K = 256  # best candidates of an image that vote; more changed nothing on IDD


def box_voting(xp: ModuleType, boxes: Array, scores: Array, labels: Array, keep: Array, iou_threshold: float) -> Array:
    """The boxes [N,4] at the ascending indices `keep`, each moved to the mean of itself and those that it suppresses.

    The candidates come best first, and none is empty. A vote weighs its score times its IoU above the threshold, so it
    fades in, and rounding cannot make a box jump.
    """
    top_keep, voters = keep[keep < TOP_K], boxes[:TOP_K]
    kept_boxes = xp.take(boxes, top_keep, axis=0)
    ious = pairwise_iou(xp, kept_boxes, voters)
    matches = xp.equal(xp.take(labels, top_keep)[:, None], labels[:TOP_K]) & (ious > iou_threshold)
    weights = xp.where(matches, (ious - iou_threshold) * scores[:TOP_K], xp.zeros_like(ious))
    total = xp.sum(weights, axis=1)[:, None]
    # Not a matrix product, which a GPU would round to TF32.
    sums = xp.stack([xp.sum(weights * voters[:, side], axis=1) for side in range(4)], axis=1)
    voted = xp.where(total > 0, sums / xp.maximum(total, 1e-30), kept_boxes)
    return xp.concatenate([voted, xp.take(boxes, keep[keep >= TOP_K], axis=0)], axis=0)
