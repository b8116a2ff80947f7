"""Bring a label's boxes into the upright photo's pixels, whatever size the label states."""

from typing import Literal

from tfdefect.datasets.labels import Box, StatedPhoto
from tfdefect.datasets.problems import Problems
from tfdefect.media.photos import ORIENTATION_STEPS, Header

WrongSize = Literal["keep", "scale"]
_ROUNDING = 2  # pixels by which tools overshoot an edge


def upright_boxes(photo: StatedPhoto, header: Header, wrong_size: WrongSize | None, problems: Problems) -> list[Box]:
    """The boxes of `photo.objects` in upright pixels. Where the right reading is in doubt, records an error."""
    boxes, stated, actual = [item.box for item in photo.objects], photo.size, header[:2]
    if stated == actual or not min(stated) > 0 or not boxes:
        return _scaled(boxes, (1, 1), actual) if photo.relative else boxes
    if photo.relative:
        boxes = _scaled(boxes, (1, 1), stated)

    detail = f"{photo.label_file}: states {stated[0]:g}×{stated[1]:g}, but {photo.path.name} is {actual[0]}×{actual[1]}"
    fits_stated, fits_actual = _fit(boxes, stated), _fit(boxes, actual)
    on_its_side = stated == actual[::-1]
    if on_its_side and ORIENTATION_STEPS[header.orientation][0] and (fits_stated or not fits_actual):
        problems.warn("Labels drawn without the photo's EXIF rotation, turned upright", detail)
        return [_turned(box, header) for box in boxes]

    same_shape = abs(stated[0] * actual[1] / (stated[1] * actual[0]) - 1) < 0.01
    if photo.relative and not on_its_side:
        reading: WrongSize | None = "scale"
    elif wrong_size:
        reading = wrong_size
    elif fits_actual:
        reading = None if fits_stated and (same_shape or on_its_side) and not _near(stated, actual) else "keep"
    else:
        reading = "scale" if fits_stated and same_shape else None

    if reading == "scale":
        problems.warn("Labels drawn at another size, scaled to the photo", detail)
        return _scaled(boxes, stated, actual)
    if reading == "keep":
        problems.warn("Labels that state a wrong size, boxes kept as they are", detail)
        return boxes
    problems.error(
        "Labels that state another size. Fix them with `tfdefect data convert --wrong-size keep` if the boxes are in "
        "the photo's pixels, or `--wrong-size scale` if the photo was resized after labelling",
        detail,
    )
    return _scaled(boxes, stated, actual)


def _near(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return all(abs(a - b) <= _ROUNDING for a, b in zip(first, second, strict=True))


def _fit(boxes: list[Box], size: tuple[float, float]) -> bool:
    return all(max(box[0::2]) <= size[0] + _ROUNDING and max(box[1::2]) <= size[1] + _ROUNDING for box in boxes)


def _scaled(boxes: list[Box], source: tuple[float, float], target: tuple[float, float]) -> list[Box]:
    across, down = target[0] / source[0], target[1] / source[1]
    return [(x0 * across, y0 * down, x1 * across, y1 * down) for x0, y0, x1, y1 in boxes]


def _turned(box: Box, header: Header) -> Box:
    """From stored to upright pixels, for a photo that is stored on its side."""
    _, mirror_x, mirror_y = ORIENTATION_STEPS[header.orientation]
    y0, x0, y1, x1 = box
    if mirror_x:
        x0, x1 = header.width - x1, header.width - x0
    if mirror_y:
        y0, y1 = header.height - y1, header.height - y0
    return x0, y0, x1, y1
