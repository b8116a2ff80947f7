"""How far a converted network's output is from its source's."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfdefect.errors import UserError
from tfdefect.inference.runtimes.base import Precision, RunNetwork
from tfdefect.startup import full_float32

COMPARED = 100  # best (anchor, class) pairs of an image
# Several times the rounding that each precision brings; a wrong operation gives far more.
TOLERANCES: dict[Precision, float] = {"float32": 0.001, "float16": 0.05, "int8": 0.3}


class Deviation(NamedTuple):
    """Means over the best candidates before NMS, where near ties cannot change what is compared, weighted by score."""

    scores: float  # as a share of the score
    boxes: float  # the corner that moved most, as a share of the box's diagonal

    def __str__(self) -> str:
        return f"scores differ by {self.scores:.3%} and boxes by {self.boxes:.3%} of their size"


def deviation(source: RunNetwork, export: RunNetwork, images: Iterable[np.ndarray]) -> Deviation:
    """Compare on uint8 [H,W,3] images of the input size. Any value that is not finite gives NaN."""
    totals = np.zeros(3)
    for image in images:
        outputs = ([each[0] for each in run(image[None])] for run in (source, export))
        (boxes, scores, *_), (new_boxes, new_scores, *_) = outputs
        if not (np.isfinite(new_boxes).all() and np.isfinite(new_scores).all()):
            return Deviation(np.nan, np.nan)
        higher = np.maximum(scores, new_scores)  # so that lost and invented detections both count
        best = np.unravel_index(np.argsort(-higher, axis=None)[:COMPARED], higher.shape)
        diagonals = np.linalg.norm(boxes[:, 2:] - boxes[:, :2], axis=1)
        moved = np.abs(new_boxes - boxes).max(axis=1) / np.maximum(diagonals, 1)
        totals += np.abs(new_scores - scores)[best].sum(), higher[best] @ moved[best[0]], higher[best].sum()
    return Deviation(*(totals[:2] / max(totals[2], np.finfo(float).tiny)).tolist())


def require_agreement(
    source: RunNetwork, export: RunNetwork, images: Iterable[np.ndarray], precision: Precision
) -> Deviation:
    with full_float32():
        found, allowed = deviation(source, export, images), TOLERANCES[precision]
    if not all(part <= allowed for part in found):
        raise UserError(
            f"The export disagrees with its source, so it was not kept: {found}, and {precision} allows {allowed:.1%}."
        )
    return found
