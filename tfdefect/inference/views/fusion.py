"""Weighted boxes fusion across views: each view that shows a box votes on it, so one that disagrees lowers it."""

from types import ModuleType

from tfdefect.inference.views.backend import Backend, Found
from tfdefect.inference.views.tiles import BOX_MARGIN, COMPARABLE_RATIO
from tfdefect.metadata import DEFECT_SIZE
from tfdefect.ops.arrays import Array, box_area, box_diagonal, pairwise_intersection, pairwise_iou, positions

FUSION_IOU = 0.6
_VIEW_MARGIN = 3  # input pixels, beside `BOX_MARGIN`: a box this near an edge of its view may go on beyond it


def fuse_views(backend: Backend, found: Found, is_defect: Array, views: Array, windows: Array, scales: Array) -> Found:
    """Boxes ready for NMS, from N detections, best first, in the [N] `views` of [V,4] `windows` at [V] `scales`.

    The first window is the whole photo.
    """
    xp = backend.xp
    is_whole = _shows(xp, windows[0], xp.take(windows, views, axis=0), xp.take(scales, views), found.boxes)
    # A box that its view cuts gives way to a whole one. A defect stays if no view has it whole.
    covers = pairwise_intersection(xp, found.boxes, found.boxes) > 0.5 * box_area(found.boxes)[:, None]
    covers = (
        covers
        & xp.equal(found.labels[:, None], found.labels)
        & (found.scores > COMPARABLE_RATIO * found.scores[:, None])
    )
    counts = is_whole | (is_defect & ~xp.any(covers & is_whole, axis=1))
    heads = backend.nms(found._replace(scores=found.scores * _as_float(xp, counts)), FUSION_IOU)

    # [H,N]. A detection votes for the box that NMS dropped it for, unless its view has a better one that does.
    matches = (pairwise_iou(xp, heads.boxes, found.boxes) > FUSION_IOU) & xp.equal(heads.labels[:, None], found.labels)
    matches = matches & counts
    head, order = xp.asarray(xp.argmax(_as_float(xp, matches), axis=0), dtype=xp.int32), positions(xp, views)
    rivals = xp.equal(head[:, None], head) & xp.equal(views[:, None], views) & xp.any(matches, axis=0)
    is_first = ~xp.any(rivals & (order[:, None] > order), axis=1)
    is_vote = _as_float(xp, matches & xp.equal(positions(xp, heads.labels)[:, None], head) & is_first)

    # [H,V]. Every view that shows the box has a say, whether it voted or not; less where the box is small in it.
    has_voted = xp.matmul(is_vote, _as_float(xp, xp.equal(views[:, None], positions(xp, scales)))) > 0
    say = xp.minimum(box_diagonal(xp, heads.boxes)[:, None] * scales / DEFECT_SIZE, 1.0)
    say = say * _as_float(xp, has_voted | _shows(xp, windows[0], windows, scales, heads.boxes[:, None]))
    votes = xp.take(say, views, axis=1) * is_vote * found.scores
    scores = xp.sum(votes, axis=1) / xp.maximum(xp.sum(say, axis=1), 1e-6)
    weights = votes * found.scores
    # Not a matrix product, which a GPU would round to TF32.
    sums = xp.stack([xp.sum(weights * found.boxes[:, side], axis=1) for side in range(4)], axis=1)
    boxes = sums / xp.maximum(xp.sum(weights, axis=1), 1e-30)[:, None]
    return Found(boxes, scores, heads.labels)


def _as_float(xp: ModuleType, flags: Array) -> Array:
    return xp.asarray(flags, dtype=xp.float32)


def _shows(xp: ModuleType, photo: Array, windows: Array, scales: Array, boxes: Array) -> Array:
    """Whether [...,4] boxes surely lie whole in [...,4] windows at [...] scales. The [4] photo's edges cut nothing."""
    sides = boxes[..., 2:] - boxes[..., :2]
    margins = _VIEW_MARGIN / scales[..., None] + BOX_MARGIN * xp.concatenate([sides, sides], axis=-1)
    clearance = (boxes - windows) * xp.asarray([1, 1, -1, -1], dtype=xp.float32)
    return xp.all((clearance >= margins) | xp.equal(windows, photo), axis=-1)
