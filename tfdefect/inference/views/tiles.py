"""Where tiles lie, and how boxes that a seam cuts are made whole."""

from types import ModuleType

from tfdefect.inference.views.backend import Found
from tfdefect.ops.arrays import Array, box_area, pairwise_intersection, pairwise_iou, positions, ranks

OVERLAP_PARTS = 5  # tiles overlap by one part in this many
MERGE_IOU = 0.5  # two views box one object less alike than two anchors do, so NMS across views is stricter

_PLAIN_SHARE = 0.1  # of the photo's longer side: the whole view cannot miss an object this long
_AGREEMENT_IOU = 0.3
_WINDOW_MARGIN, BOX_MARGIN = 0.01, 0.05  # a side this near the window's edge counts as cut
_MIN_INTERSECTION = 0.25  # of the smaller of two pieces, where both views see
_MIN_SCORE_RATIO = 0.1  # a match's score, as a share of the cut box's
_HIGH_IOU = 0.6  # IoU where both views see
COMPARABLE_RATIO = 0.4  # a score or match quality of this share of another is comparable to it
_MAX_SEAMS = 12  # seams that one object may cross


def tile_windows(xp: ModuleType, size: Array, tile: Array) -> Array:
    """int32 windows [T,4] of `tile` that cover a photo of `size`, both as width and height.

    The last of each row and column shifts inward.
    """

    def spans(length: Array, side: Array) -> tuple[Array, Array]:
        step, last_start = side - side // OVERLAP_PARTS, xp.maximum(length - side, 0)
        num_tiles = (last_start + step - 1) // step + 1
        starts = xp.minimum(ranks(xp, xp.ones(xp.reshape(num_tiles, (1,)), xp.int32)) * step, last_start)
        return starts, starts + (length - last_start)

    (lefts, rights), (tops, bottoms) = spans(size[0], tile[0]), spans(size[1], tile[1])
    corners = [*xp.meshgrid(lefts, tops), *xp.meshgrid(rights, bottoms)]
    return xp.asarray(xp.reshape(xp.stack(corners, axis=-1), (-1, 4)), dtype=xp.int32)


def merge_tiles(xp: ModuleType, found: Found, windows: Array, views: Array, tile: Array) -> Found:
    """The detections of the [N] `views` of [V,4] `windows`, whole across the seams and ready for NMS.

    The first window is the whole photo. A box that outgrows a tile was seen entire by no tile, so the whole view votes
    on it: otherwise a row of false pieces, such as along a wire, would become one confident object.
    """
    boxes = extend_cut_boxes(xp, *found, xp.take(windows, views, axis=0))
    sides = boxes[:, 2:] - boxes[:, :2]
    is_large = xp.any((sides > xp.asarray(tile, dtype=xp.float32)) & (sides > _PLAIN_SHARE * xp.max(windows)), axis=1)
    in_whole = xp.equal(views, 0) | xp.equal(positions(xp, views), 0)  # with the first, so never none
    agrees = (pairwise_iou(xp, boxes, boxes[in_whole]) >= _AGREEMENT_IOU) & xp.equal(views[in_whole], 0)
    agrees = agrees & xp.equal(found.labels[:, None], found.labels[in_whole])
    whole_scores = xp.max(xp.asarray(agrees, dtype=xp.float32) * found.scores[in_whole], axis=1)
    is_doubtful = is_large & (whole_scores < COMPARABLE_RATIO * found.scores)
    return Found(boxes, xp.where(is_doubtful, (found.scores + whole_scores) / 2, found.scores), found.labels)


def extend_cut_boxes(xp: ModuleType, boxes: Array, scores: Array, labels: Array, windows: Array) -> Array:
    """Grow each of N > 0 boxes [N,4] that ends at the edge of its window [N,4] over the rest of its object.

    A cut side is matched to boxes of its class from views that see beyond it: the best by score times IoU, measured
    where both views see, and the largest that is nearly as good. All pieces of an object so become nearly the same box,
    of which NMS keeps the best. Neighbours have a low IoU where both views see, so they stay apart. Neither depends on
    the score threshold. All boxes are in photo pixels.
    """
    # With left and top negated, outward is upward on all four sides, and the union of boxes is their maximum.
    signs = xp.asarray([-1, -1, 1, 1], dtype=xp.float32)
    sides, window_sides = boxes * signs, windows * signs

    margins = _WINDOW_MARGIN * _side_lengths(xp, window_sides) + BOX_MARGIN * _side_lengths(xp, sides)
    is_cut, indices = sides >= window_sides - margins, positions(xp, labels)
    # Only the C cut boxes are matched against all N. The first box is counted in, so that C is never 0.
    is_query = xp.any(is_cut, axis=1) | xp.equal(indices, 0)
    query_boxes, query_scores, query_cut = boxes[is_query], scores[is_query][:, None], is_cut[is_query]
    query_window_sides, query_inner_sides = window_sides[is_query], (sides - margins)[is_query]

    # [C,N]: each pair's intersection, and the area of either box that the other's view shows.
    intersections = pairwise_intersection(xp, query_boxes, boxes)
    query_areas = xp.maximum(pairwise_intersection(xp, query_boxes, windows), 1e-6)
    match_areas = xp.maximum(pairwise_intersection(xp, windows[is_query], boxes), 1e-6)
    is_candidate = (
        xp.equal(labels[is_query][:, None], labels[None, :])
        & (scores[None, :] >= _MIN_SCORE_RATIO * query_scores)
        & (intersections >= _MIN_INTERSECTION * xp.minimum(query_areas, match_areas))
    )
    ious = xp.where(is_candidate, intersections / xp.maximum(query_areas + match_areas - intersections, 1e-6), 0)
    match_quality, areas = ious * scores[None, :], box_area(boxes)
    is_high_iou, is_comparable = ious >= _HIGH_IOU, scores[None, :] >= COMPARABLE_RATIO * query_scores
    # Where four tiles meet, a slanting object leaves slivers in two corners, which match best only with each other.
    in_corner = (query_cut[:, 0] | query_cut[:, 2]) & (query_cut[:, 1] | query_cut[:, 3])
    is_sliver = in_corner & ~xp.any(is_high_iou & ~xp.any(is_cut, axis=1) & is_comparable, axis=1)
    covers_sliver = is_sliver[:, None] & (intersections >= _HIGH_IOU * query_areas) & is_comparable

    query_matches = []
    for side in range(4):
        sees_beyond = window_sides[None, :, side] > query_window_sides[:, side, None]
        touches_cut = sides[None, :, side] >= query_inner_sides[:, side, None]
        quality = xp.where(query_cut[:, side, None] & sees_beyond & touches_cut, match_quality, 0)
        is_near_best = is_high_iou & (quality > COMPARABLE_RATIO * xp.max(quality, axis=1)[:, None])
        for key in (quality, xp.where(is_near_best | (covers_sliver & (quality > 0)), areas[None, :], 0)):
            query_matches.append(xp.where(xp.max(key, axis=1) > 0, xp.argmax(key, axis=1), indices[is_query]))
    matches = xp.where(is_query, xp.take(xp.stack(query_matches), ranks(xp, is_query), axis=1), indices)
    for _ in range(_MAX_SEAMS):
        sides = xp.maximum(sides, xp.max(xp.take(sides, matches, axis=0), axis=0))
    return sides * signs + 0.0  # the sum turns -0 into 0


def _side_lengths(xp: ModuleType, sides: Array) -> Array:
    """Width, height, width, height [N,4] of boxes whose left and top are negated."""
    return sides + xp.concatenate([sides[:, 2:], sides[:, :2]], axis=1)
