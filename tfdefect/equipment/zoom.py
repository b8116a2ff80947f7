"""How far to enlarge the equipment, and defects that lie on none, so that the model sees defects at a good size."""

from collections.abc import Sequence

import numpy as np

from tfdefect.equipment.classes import holders
from tfdefect.metadata import DEFECT_SIZE, Zoom
from tfdefect.ops.arrays import box_diagonal
from tfdefect.records import Photo

MAX_EQUIPMENT_SIZE = 1.5  # as a multiple of the input's diagonal, which bounds the windows that one piece takes
MAX_DEFECT_ZOOM = 2.5
MIN_DEFECTS = 3  # on one class of equipment, or on none, for the model to have learned them there
MAX_LOOSE_SHARE = 0.25  # of a class of defects on no equipment, up to which the equipment is a guide to it


def measure_zoom(
    photos: Sequence[Photo], is_defect: np.ndarray, scales: np.ndarray, input_size: tuple[int, int]
) -> Zoom:
    """From training photos, given [K] which classes are defects and the [P] input pixels per pixel of each photo."""
    sizes: list[float] = []  # of each defect, in input pixels
    ratios: list[list[float]] = [[] for _ in is_defect]  # by class of equipment: its size over that of its defect
    loose, totals = np.zeros((2, len(is_defect)))
    for photo, scale in zip(photos, scales, strict=True):
        labels, diagonals = photo.annotations.labels, np.maximum(box_diagonal(np, photo.annotations.boxes), 1)
        holder = holders(photo.annotations, ~is_defect)
        for index in np.flatnonzero(is_defect[labels] & ~photo.annotations.ignore):
            sizes.append(diagonals[index] * scale)
            totals[labels[index]] += 1
            if holder[index] >= 0:
                ratios[labels[holder[index]]].append(diagonals[holder[index]] / diagonals[index])
            else:
                loose[labels[index]] += 1
    largest = MAX_EQUIPMENT_SIZE * np.hypot(*input_size)
    equipment_sizes = tuple(
        round(min(DEFECT_SIZE * np.median(each), largest)) if len(each) >= MIN_DEFECTS else 0 for each in ratios
    )
    return Zoom(
        equipment_sizes=equipment_sizes,
        loose_defects=bool(
            not any(equipment_sizes) or ((loose > MAX_LOOSE_SHARE * totals) & (loose >= MIN_DEFECTS)).any()
        ),
        defect_zoom=round(float(np.clip(DEFECT_SIZE / np.median(sizes or [DEFECT_SIZE]), 1, MAX_DEFECT_ZOOM)), 2),
    )
