"""Closer views: enlarged windows over each piece of equipment, and over doubtful defects that lie on none."""

import math
from types import ModuleType

from tfdefect.inference.views.backend import Backend, Found, take
from tfdefect.metadata import MAX_ENLARGEMENT, MIN_EQUIPMENT_SCORE, Metadata
from tfdefect.ops.arrays import Array, box_area, box_diagonal, pairwise_intersection, positions, ranks

LEVELS = 1.0, 0.65  # the scales at which a piece is seen, as multiples of the closest
MIN_DEFECT_SCORE = 0.1  # for a look at a defect that lies on no equipment
MAX_EQUIPMENT, MAX_DEFECTS = 48, 3  # pieces of each kind in a photo
MIN_GAIN = 1.15  # a window must enlarge by this much, against the whole view
OVERLAP = 0.25  # of a window's side, so that a defect lies whole in one of two neighbours
MARGIN = 0.04  # around a piece, as a share of its diagonal
# Scales and positions move in steps, so that rounding in a runtime seldom changes a window.
_SCALE_STEPS_PER_OCTAVE, _POSITION_STEPS = 4, 32


def equipment_sizes(xp: ModuleType, model: Metadata, found: Found) -> Array:
    """[N] the diagonal that each detection should have in the input; 0 unless it is likely to be equipment."""
    assert model.zoom is not None
    sizes = xp.take(xp.asarray(model.zoom.equipment_sizes, dtype=xp.float32), xp.maximum(found.labels, 0))
    return xp.where(found.scores >= MIN_EQUIPMENT_SCORE, sizes, xp.zeros_like(sizes))


def closer_windows(backend: Backend, model: Metadata, found: Found, whole_scale: Array, scale: Array) -> Array:
    """int32 [V,4] windows, perhaps none, for what was `found` at up to `scale` input pixels per photo pixel."""
    xp, size = backend.xp, backend.xp.asarray(backend.size, dtype=backend.xp.float32)
    boxes, closest, is_piece = _pieces(backend, model, found, scale)
    boxes = xp.concatenate([boxes] * len(LEVELS))
    scales = xp.concatenate([xp.minimum(closest, MAX_ENLARGEMENT) * level for level in LEVELS])
    steps = xp.round(xp.log(scales) * (_SCALE_STEPS_PER_OCTAVE / math.log(2)))
    scales = xp.exp(steps * (math.log(2) / _SCALE_STEPS_PER_OCTAVE))
    wanted = xp.concatenate([is_piece] * len(LEVELS)) & (scales >= MIN_GAIN * whole_scale)

    margins = MARGIN * box_diagonal(xp, boxes)[:, None]
    starts, ends = xp.maximum(boxes[:, :2] - margins, 0.0), xp.minimum(boxes[:, 2:] + margins, size)
    sides = xp.minimum(xp.round(xp.asarray(model.size[::-1], dtype=xp.float32) / scales[:, None]), size)
    sides = xp.maximum(sides, 1.0)
    slack = ends - starts - sides
    counts = xp.maximum(xp.ceil(slack / (sides * (1 - OVERLAP))), 0.0) + 1  # [P,2] columns and rows

    # Every piece gets the same grid of places, [P,G,2], of which it uses a corner.
    places = xp.asarray(_grid(model), dtype=xp.float32)[None]
    used = xp.reshape(wanted[:, None] & xp.all(places < counts[:, None], axis=2), (-1,))
    shares = xp.where(counts[:, None] > 1, places / xp.maximum(counts[:, None] - 1, 1.0), 0.5 + 0 * places)
    step = sides[:, None] / _POSITION_STEPS
    corners = xp.round(xp.round((starts[:, None] + shares * slack[:, None]) / step) * step)
    corners = xp.maximum(xp.minimum(corners, size - sides[:, None]), 0.0)
    windows = xp.concatenate([corners, corners + sides[:, None]], axis=2)
    parts = xp.concatenate(
        [xp.maximum(windows[..., :2], boxes[:, None, :2]), xp.minimum(windows[..., 2:], boxes[:, None, 2:])], axis=2
    )
    windows, parts = (xp.reshape(values, (-1, 4))[used] for values in (windows, parts))
    steps = xp.reshape(steps[:, None] + 0 * places[..., 0], (-1,))[used]
    return xp.asarray(windows[~_is_repeated(xp, windows, parts, steps)], dtype=xp.int32)


def _pieces(backend: Backend, model: Metadata, found: Found, scale: Array) -> tuple[Array, Array, Array]:
    """Boxes [P,4] to look at, [P] the closest scale of each, and [P] which of the rows count."""
    assert model.zoom is not None
    xp = backend.xp
    sizes = equipment_sizes(xp, model, found)
    best = backend.top_k(xp.minimum(sizes, 1.0) * found.scores, MAX_EQUIPMENT)
    boxes, sizes = xp.take(found.boxes, best, axis=0), xp.take(sizes, best)

    inside = pairwise_intersection(xp, found.boxes, boxes) > 0.5 * box_area(found.boxes)[:, None]
    is_defect = xp.take(xp.asarray(model.is_defect), xp.maximum(found.labels, 0))
    is_loose = is_defect & (found.scores >= MIN_DEFECT_SCORE) & ~xp.any(inside & (sizes > 0), axis=1)
    # `found` comes best first. The others keep the score that they have, so none is lost by the limit.
    is_loose = is_loose & (ranks(xp, is_loose) < MAX_DEFECTS)
    loose = take(xp, found, positions(xp, found.labels)[is_loose])
    # A window is no use where it cannot hold the whole defect.
    fitting = 0.8 * min(model.size) / xp.maximum(xp.max(loose.boxes[:, 2:] - loose.boxes[:, :2], axis=1), 1.0)
    return (
        xp.concatenate([boxes, loose.boxes]),
        xp.concatenate(
            [
                xp.maximum(sizes, 1.0) / xp.maximum(box_diagonal(xp, boxes), 1.0),
                xp.minimum(fitting, scale * model.zoom.defect_zoom),
            ]
        ),
        xp.concatenate([sizes > 0, loose.scores > 0]),
    )


def _is_repeated(xp: ModuleType, windows: Array, parts: Array, steps: Array) -> Array:
    """[V] whether an earlier window that is kept shows the same part of a piece, at about the same scale."""
    order = positions(xp, steps)
    repeats = (
        (pairwise_intersection(xp, parts, windows) >= 0.999 * box_area(parts)[:, None])
        & (xp.abs(steps[:, None] - steps) <= 1)
        & (order[:, None] > order)
    )
    return xp.any(repeats & ~xp.any(repeats, axis=1), axis=1)


def _grid(model: Metadata) -> list[tuple[int, int]]:
    """Enough (column, row) places to cover the largest piece."""
    assert model.zoom is not None
    longest = max(model.zoom.equipment_sizes) * (1 + 2 * MARGIN) * 2 ** (1 / _SCALE_STEPS_PER_OCTAVE)
    rows, columns = (math.ceil(longest / (side * (1 - OVERLAP))) + 1 for side in model.size)
    return [(column, row) for row in range(rows) for column in range(columns)]
