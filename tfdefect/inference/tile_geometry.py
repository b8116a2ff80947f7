"""Where tiles lie, and how boxes that a seam cuts are made whole.

`xp` is `numpy` on the host and `tf.experimental.numpy` in the SavedModel, so that both run this very code.
A window is the xyxy part of the photo that one view shows.
"""

from types import ModuleType
from typing import Any

Array = Any  # of `xp`

OVERLAP = 0.2  # of a tile's side
MOST_SHRINK = 1.5  # a photo is tiled when it would shrink more than this, relative to the training photos
MERGED = 1000  # best detections over all views that are merged; the work grows with its square
MERGE_IOU = 0.5  # two views box one object less alike than two anchors do, so NMS across views is stricter

_EDGE_OF_WINDOW, _EDGE_OF_BOX = 0.01, 0.05  # a side this near the window's edge counts as cut
_LEAST_SHARED = 0.25  # of the smaller of two pieces, where both views see
_WEAKEST_PARTNER = 0.1  # as a share of the cut box's score
_SURE_AGREEMENT = 0.6  # IoU where both views see
_RIVAL = 0.4  # a score or merit of this share of another is comparable to it
_LONGEST_CHAIN = 12  # seams that one object may cross


def tile_size(input_size: tuple[int, int], scale: float) -> tuple[int, int]:
    """The (height, width) in photo pixels that fills the input at `scale`. Tiles are never enlarged."""
    return round(input_size[0] / min(scale, 1)), round(input_size[1] / min(scale, 1))


def exceeds(height: Array, width: Array, tile: tuple[int, int], factor: float) -> Array:
    """Whether a photo is more than `factor` times a tile, in height or width."""
    return (height > int(tile[0] * factor)) | (width > int(tile[1] * factor))


def tile_windows(xp: ModuleType, height: Array, width: Array, tile: tuple[int, int]) -> Array:
    """Integer windows [T,4] of one size that cover the photo. The last of each row and column shifts inward."""

    def spans(length: Array, side: int) -> tuple[Array, Array]:
        step, slack = side - int(side * OVERLAP), xp.maximum(length - side, 0)
        starts = xp.minimum(
            _count(xp, xp.ones(xp.reshape((slack + step - 1) // step + 1, (1,)), xp.int32)) * step, slack
        )
        return starts, starts + (length - slack)

    (tops, bottoms), (lefts, rights) = spans(height, tile[0]), spans(width, tile[1])
    corners = [*xp.meshgrid(lefts, tops), *xp.meshgrid(rights, bottoms)]
    return xp.reshape(xp.stack(corners, axis=-1), (-1, 4))


def complete_cut_boxes(xp: ModuleType, boxes: Array, scores: Array, labels: Array, windows: Array) -> Array:
    """Grow each of N > 0 boxes [N,4] that ends at the edge of its window [N,4] over the rest of its object.

    A cut side's partners are boxes of its class from views that see beyond it: the one that agrees best with it where
    both views see, and the largest that agrees nearly as well. All pieces of an object so become nearly the same box,
    of which NMS keeps the best. Neighbours do not agree where both views see, so they stay apart. No threshold has a
    say in either. All boxes are in photo pixels.
    """
    # With left and top negated, outward is upward on all four sides: union is a maximum and intersection a minimum.
    outward = xp.asarray([-1, -1, 1, 1], dtype=xp.float32)
    boxes, windows = boxes * outward, windows * outward

    margins = _EDGE_OF_WINDOW * _spans(xp, windows) + _EDGE_OF_BOX * _spans(xp, boxes)
    is_cut, everyone = boxes >= windows - margins, _count(xp, xp.ones_like(labels))
    # Only the C cut boxes look for partners among all N. The first box is counted in, so that C is never 0.
    seeking = xp.any(is_cut, axis=1) | xp.equal(everyone, 0)
    piece, frame, margin, cut = boxes[seeking], windows[seeking], margins[seeking], is_cut[seeking]
    score = scores[seeking][:, None]

    shared = _area_shared(xp, piece, boxes)
    own, others = xp.maximum(_area_shared(xp, piece, windows), 1e-6), xp.maximum(_area_shared(xp, frame, boxes), 1e-6)
    possible = (
        xp.equal(labels[seeking][:, None], labels[None, :])
        & (scores[None, :] >= _WEAKEST_PARTNER * score)
        & (shared >= _LEAST_SHARED * xp.minimum(own, others))
    )
    agreement = xp.where(possible, shared / xp.maximum(own + others - shared, 1e-6), 0)
    merit, areas = agreement * scores[None, :], xp.prod(_spans(xp, boxes)[:, :2], axis=1)
    # Where four tiles meet, a slanting object leaves slivers in two corners, which agree best only with each other.
    sure = agreement >= _SURE_AGREEMENT
    in_corner = (cut[:, 0] | cut[:, 2]) & (cut[:, 1] | cut[:, 3])
    sliver = in_corner & ~xp.any(sure & ~xp.any(is_cut, axis=1) & (scores[None, :] >= _RIVAL * score), axis=1)
    holds_sliver = sliver[:, None] & (shared >= _SURE_AGREEMENT * own) & (scores[None, :] >= _RIVAL * score)

    chosen = []
    for side in range(4):
        sees_beyond = windows[None, :, side] > frame[:, side, None]
        reaches = boxes[None, :, side] >= (piece - margin)[:, side, None]
        offers = xp.where(cut[:, side, None] & sees_beyond & reaches, merit, 0)
        rivals = (sure & (offers > _RIVAL * xp.max(offers, axis=1)[:, None])) | (holds_sliver & (offers > 0))
        for choice in (offers, xp.where(rivals, areas[None, :], 0)):
            chosen.append(xp.where(xp.max(choice, axis=1) > 0, xp.argmax(choice, axis=1), everyone[seeking]))
    partners = xp.where(seeking, xp.take(xp.stack(chosen), _count(xp, seeking), axis=1), everyone)
    for _ in range(_LONGEST_CHAIN):
        boxes = xp.maximum(boxes, xp.max(xp.take(boxes, partners, axis=0), axis=0))
    return boxes * outward + 0.0  # the sum turns -0 into 0


def _spans(xp: ModuleType, outward_boxes: Array) -> Array:
    """Width, height, width, height [N,4]."""
    return outward_boxes + xp.concatenate([outward_boxes[:, 2:], outward_boxes[:, :2]], axis=1)


def _area_shared(xp: ModuleType, first: Array, second: Array) -> Array:
    """[C,N] intersections of outward boxes [C,4] and [N,4]."""
    left, top, right, bottom = (xp.minimum(first[:, side, None], second[None, :, side]) for side in range(4))
    return xp.maximum(left + right, 0) * xp.maximum(top + bottom, 0)


def _count(xp: ModuleType, flags: Array) -> Array:
    """How many flags are set before each set one. Unlike TensorFlow's `arange`, it takes a length known only later."""
    return xp.cumsum(xp.asarray(flags, dtype=xp.int32), dtype=xp.int32) - 1
