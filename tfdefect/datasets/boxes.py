"""Turn stated objects into clean annotations, counting every repair."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tfdefect.datasets.labels import Box, StatedObject
from tfdefect.datasets.problems import Problems, place
from tfdefect.records import Annotations

_UNNOTICED = 0.01  # pixels: what rounding to a few decimals moves an edge by
_LEAST_INSIDE = 0.25  # of a box's area; with less, the label probably belongs to another photo or size


def clean_annotations(
    objects: Sequence[tuple[StatedObject, Box]], size: tuple[int, int], labels: Mapping[str, int], problems: Problems
) -> Annotations:
    """Annotations from objects, each with its box in the upright pixels of a photo of `size` (width, height)."""
    kept: dict[tuple[str, Box, bool], StatedObject] = {}
    for item, stated_box in objects:
        if box := _repaired(item, stated_box, size, problems):
            if (item.name, box, item.ignore) in kept:
                problems.warn("Boxes given twice, kept once", _describe(item, box))
            kept[item.name, box, item.ignore] = item
    items, boxes = list(kept.values()), [box for _, box, _ in kept]
    areas = None
    if any(item.area for item in items):
        areas = np.array([item.area or _area(box) for item, box in zip(items, boxes, strict=True)], np.float32)
    return Annotations(
        boxes=np.array(boxes, np.float32).reshape(-1, 4),
        labels=np.array([labels[item.name] for item in items], np.int32),
        ignore=np.array([item.ignore for item in items], bool),
        areas=areas,
        crowd=np.array([item.crowd for item in items]) if any(item.crowd for item in items) else None,
    )


def _repaired(item: StatedObject, box: Box, size: tuple[int, int], problems: Problems) -> Box | None:
    if not item.name or not math.isfinite(sum(box)):
        problems.error("Boxes without a class or without finite corners", _describe(item, box))
        return None
    x0, y0, x1, y1 = box
    if x0 > x1 or y0 > y1:
        problems.warn("Boxes with swapped corners, put in order", _describe(item, box))
        x0, y0, x1, y1 = box = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    if x1 - x0 < _UNNOTICED or y1 - y0 < _UNNOTICED:
        problems.warn("Boxes without width or height, left out", _describe(item, box))
        return None
    width, height = size
    overshoot = max(-x0, -y0, x1 - width, y1 - height)
    if overshoot <= 0:
        return box
    clipped = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
    detail = f"{_describe(item, box)} in a {width}×{height} photo"
    if _area(clipped) < _LEAST_INSIDE * _area(box):
        problems.error("Boxes mostly outside their photo", detail)
        return None
    if overshoot > _UNNOTICED:
        problems.warn("Boxes partly outside their photo, clipped", detail)
    return clipped


def _area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def _describe(item: StatedObject, box: Box) -> str:
    return f"{place(item.file, item.line)}: {item.name!r} at [{', '.join(f'{value:g}' for value in box)}]"
