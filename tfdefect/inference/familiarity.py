"""Out-of-distribution detection: how unlike the training photos a photo is, in the backbone's own features."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfdefect.metadata import Familiarity, Metadata
from tfdefect.records import Detections

MAX_COMPONENTS = 32
VIEWS_PER_COMPONENT = 4
FEW_PHOTOS_MARGIN = 1.2  # beyond the farthest validation photo, where they are too few to give the quantile


class Embedding(NamedTuple):
    """One view's features."""

    vector: np.ndarray  # [C], of length 1
    weight: float  # its say in the photo's distance


def embed(model: Metadata, features: np.ndarray, found: Detections, extent: np.ndarray) -> Embedding:
    """The mean of [h,w,C] `features` over the view's best box of equipment, as the landscape around it always varies.

    Without such a box, it is over the [2] width and height that the view takes up. All are in input pixels.
    """
    equipment = found[np.array(model.is_equipment)[found.labels]]
    box, weight = (equipment.boxes[0], equipment.scores[0]) if len(equipment) else (np.r_[0, 0, extent], 0.0)
    cells = np.tile(features.shape[1::-1], 2)
    left, top, right, bottom = np.minimum(box * cells / np.tile(model.size[::-1], 2), cells - 1).astype(int)
    vector = features[top : bottom + 1, left : right + 1].mean(axis=(0, 1), dtype=np.float32)
    return Embedding(vector / max(float(np.linalg.norm(vector)), 1e-12), float(weight) + 1e-3)


def photo_distance(familiarity: Familiarity | None, views: Sequence[Embedding]) -> float | None:
    """The weighted mean, over a photo's views, of what the training views' principal components leave unexplained."""
    if familiarity is None or not views:
        return None
    mean, deviation, *components = familiarity.statistics
    standard, basis = (np.array([view.vector for view in views]) - mean) / deviation, np.array(components)
    residuals = standard - standard @ basis.T @ basis
    return float(np.average(np.sqrt(np.mean(residuals**2, axis=1)), weights=[view.weight for view in views]))


def fit_familiarity(
    training: Sequence[Sequence[Embedding]], validation: Sequence[Sequence[Embedding]], share: float
) -> Familiarity:
    """From the views of each photo. About `share` of new photos like the validation ones will lie beyond its limit."""
    vectors, weights = map(np.array, zip(*(view for photo in training for view in photo), strict=True))
    mean = np.average(vectors, axis=0, weights=weights)
    deviation = np.sqrt(np.average((vectors - mean) ** 2, axis=0, weights=weights))
    deviation += 0.05 * deviation.mean() + 1e-4  # a channel that never varied must not decide alone
    count = max(1, min(MAX_COMPONENTS, len(vectors) // VIEWS_PER_COMPONENT, len(mean) // 4))
    components = np.linalg.svd((vectors - mean) / deviation * np.sqrt(weights)[:, None], full_matrices=False)[2][:count]
    fitted = Familiarity.from_statistics(np.vstack([mean, deviation, components]))
    distances = sorted(photo_distance(fitted, photo) or 0.0 for photo in validation)
    rank = math.ceil((len(distances) + 1) * (1 - share))
    limit = distances[rank - 1] if rank <= len(distances) else FEW_PHOTOS_MARGIN * distances[-1]
    return fitted.model_copy(update={"max_distance": round(limit * 1.01, 4)})  # past any runtime's rounding
