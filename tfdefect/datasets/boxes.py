"""Convert raw boxes to the upright photo's pixels, and validate them. Every repair is reported."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from tfdefect.datasets.labels import MAX_FRACTION, RawObject, RawPhoto
from tfdefect.datasets.problems import Problems, location
from tfdefect.media.photos import ORIENTATION_STEPS, Header
from tfdefect.ops.shapes import Box
from tfdefect.records import Annotations

WrongSize = Literal["keep", "scale"]
Frame = Literal["applied", "ignored"]
_EDGE_TOLERANCE = 2  # pixels by which labelling tools overshoot an edge
_FRAME_MARGIN = 0.05  # of a side, by which a box must overshoot a frame to rule it out
_EPSILON = 0.01  # pixels: what rounding to a few decimals moves an edge by
_MIN_VISIBILITY = 0.25  # of a box's area; with less, the label probably belongs to another photo or size


def frame_of(photo: RawPhoto, header: Header) -> Frame | None:
    """What the labelling tool did with a photo's EXIF orientation, where its labels show that."""
    if not ORIENTATION_STEPS[header.orientation][0] or header.width == header.height:
        return None
    boxes, upright, stored = [item.box for item in photo.objects], header[:2], header[1::-1]
    fits_upright, fits_stored = (
        photo.relative or _all_inside(boxes, size, _FRAME_MARGIN) for size in (upright, stored)
    )
    if fits_upright != fits_stored and (photo.size == stored or not min(photo.size) > 0):
        return "applied" if fits_upright else "ignored"
    if min(photo.size) > 0:
        return "applied" if (photo.size[0] > photo.size[1]) == (header.width > header.height) else "ignored"
    return None


def contradicts_its_size(photo: RawPhoto, header: Header) -> bool:
    """Some tools show a photo upright, yet state its stored size. Their other labels would be turned in error."""
    return photo.size == header[1::-1] and frame_of(photo, header) == "applied"


def to_upright_pixels(
    photo: RawPhoto, header: Header, frame: Frame | None, wrong_size: WrongSize | None, problems: Problems
) -> list[Box]:
    """The boxes of `photo.objects` in upright pixels."""
    if header.orientation == 1 or frame != "ignored":
        is_stored_size = ORIENTATION_STEPS[header.orientation][0] and photo.size == header[1::-1]
        return _to_pixels(replace(photo, size=(0, 0)) if is_stored_size else photo, header[:2], wrong_size, problems)
    problems.warn("Labels drawn without the photo's EXIF rotation, turned upright", f"{photo.label_file}: {photo.path}")
    stored = header[1::-1] if ORIENTATION_STEPS[header.orientation][0] else header[:2]
    photo = replace(photo, size=(0, 0)) if photo.size == header[:2] else photo
    return [_rotate_upright(box, header) for box in _to_pixels(photo, stored, wrong_size, problems)]


def _to_pixels(photo: RawPhoto, actual: tuple[int, int], wrong_size: WrongSize | None, problems: Problems) -> list[Box]:
    """Records an error if the label's stated size is ambiguous."""
    boxes, stated = [item.box for item in photo.objects], photo.size
    if stated == actual or not min(stated) > 0 or not boxes:
        return _rescale(boxes, (1, 1), actual) if photo.relative else boxes
    if photo.relative:
        boxes = _rescale(boxes, (1, 1), stated)

    detail = f"{photo.label_file}: states {stated[0]:g}×{stated[1]:g}, but {photo.path.name} is {actual[0]}×{actual[1]}"
    fits_stated, fits_actual = _all_inside(boxes, stated), _all_inside(boxes, actual)
    transposed = stated == actual[::-1]
    same_aspect = abs(stated[0] * actual[1] / (stated[1] * actual[0]) - 1) < 0.01
    nearly_equal = max(abs(stated[0] - actual[0]), abs(stated[1] - actual[1])) <= _EDGE_TOLERANCE
    if photo.relative and not transposed:
        action: WrongSize | None = "scale"
    elif wrong_size:
        action = wrong_size
    elif fits_actual:
        action = None if fits_stated and (same_aspect or transposed) and not nearly_equal else "keep"
    else:
        action = "scale" if fits_stated and same_aspect else None

    if action == "scale":
        problems.warn("Labels drawn at another size, scaled to the photo", detail)
        return _rescale(boxes, stated, actual)
    if action == "keep":
        problems.warn("Labels that state a wrong size, boxes kept as they are", detail)
        return boxes
    problems.error(
        "Labels that state another size. Fix them with `tfdefect data convert --wrong-size keep` if the boxes are in "
        "the photo's pixels, or `--wrong-size scale` if the photo was resized after labelling",
        detail,
    )
    return _rescale(boxes, stated, actual)


def _all_inside(boxes: list[Box], size: tuple[float, float], margin: float = 0) -> bool:
    max_x, max_y = (side * (1 + margin) + _EDGE_TOLERANCE for side in size)
    return all(max(box[0::2]) <= max_x and max(box[1::2]) <= max_y for box in boxes)


def _rescale(boxes: list[Box], source: tuple[float, float], target: tuple[float, float]) -> list[Box]:
    scale_x, scale_y = target[0] / source[0], target[1] / source[1]
    return [(x0 * scale_x, y0 * scale_y, x1 * scale_x, y1 * scale_y) for x0, y0, x1, y1 in boxes]


def _rotate_upright(box: Box, header: Header) -> Box:
    """From stored to upright pixels."""
    transpose, mirror_x, mirror_y = ORIENTATION_STEPS[header.orientation]
    x0, y0, x1, y1 = (box[1], box[0], box[3], box[2]) if transpose else box
    if mirror_x:
        x0, x1 = header.width - x1, header.width - x0
    if mirror_y:
        y0, y1 = header.height - y1, header.height - y0
    return x0, y0, x1, y1


def clean_annotations(
    objects: Sequence[tuple[RawObject, Box]],
    name: str,
    size: tuple[int, int],
    label_of: Mapping[str, int],
    problems: Problems,
) -> Annotations:
    """Annotations from objects, each with its box in the upright pixels of a photo of `size` (width, height)."""
    kept: dict[tuple[str, Box, bool], RawObject] = {}
    for item, raw_box in objects:
        if box := _repair_box(item, raw_box, name, size, problems):
            if (item.class_name, box, item.ignore) in kept:
                problems.warn("Boxes given twice, kept once", _describe(item, box, name), box=box)
            kept[item.class_name, box, item.ignore] = item
    items, boxes = list(kept.values()), [box for _, box, _ in kept]
    areas = None
    if any(item.area for item in items):
        areas = np.array([item.area or _area(box) for item, box in zip(items, boxes, strict=True)], np.float32)
    return Annotations(
        boxes=np.array(boxes, np.float32).reshape(-1, 4),
        labels=np.array([label_of[item.class_name] for item in items], np.int32),
        ignore=np.array([item.ignore for item in items], bool),
        areas=areas,
        crowd=np.array([item.crowd for item in items]) if any(item.crowd for item in items) else None,
    )


def _repair_box(item: RawObject, box: Box, name: str, size: tuple[int, int], problems: Problems) -> Box | None:
    if not item.class_name or not math.isfinite(sum(box)):
        problems.error("Boxes without a class or without finite corners", _describe(item, box, name))
        return None
    x0, y0, x1, y1 = box
    if x0 > x1 or y0 > y1:
        problems.warn("Boxes with swapped corners, put in order", _describe(item, box, name), box=box)
        x0, y0, x1, y1 = box = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    if 0 < max(box) <= MAX_FRACTION:
        problems.error("Boxes in fractions of their photo, where the file needs pixels", _describe(item, box, name))
        return None
    if x1 - x0 < _EPSILON or y1 - y0 < _EPSILON:
        problems.warn("Boxes without width or height, left out", _describe(item, box, name), box=box)
        return None
    width, height = size
    overshoot = max(-x0, -y0, x1 - width, y1 - height)
    if overshoot <= 0:
        return box
    clipped = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
    detail = f"{_describe(item, box, name)}, which is {width}×{height}"
    if _area(clipped) < _MIN_VISIBILITY * _area(box):
        problems.error("Boxes mostly outside their photo", detail, box=box)
        return None
    if overshoot > _EPSILON:
        problems.warn("Boxes partly outside their photo, clipped", detail, box=box)
    return clipped


def _area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def _describe(item: RawObject, box: Box, photo: str) -> str:
    corners = ", ".join(f"{value:g}" for value in box)
    return f"{location(item.file, item.line)}: {item.class_name!r} at [{corners}] in {photo}"
