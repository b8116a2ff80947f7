"""The pictures that let a report stand alone: a preview of each photo, and full-size details around its defects."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from tfdefect import output_folder
from tfdefect.flight.results import PhotoResult
from tfdefect.inference.pyramid import Picture, best_pixels, crop
from tfdefect.media.photos import read_photo
from tfdefect.reports.drawing import class_colour, crop_around
from tfdefect.storage.mirror import Mirror

PREVIEW_SIZE, DETAIL_SIZE = 1920, 960  # longest sides, in pixels
MAX_CROPS = 30  # per photo; the page cuts any further close-ups from the preview
CLOSE_UP_FACTOR, MIN_CLOSE_UP = 3, 128  # a close-up's side: times its box's longer one, and at least in pixels
_COLOUR_BINS, _MEAN_LEVEL = 6, 110


def shrink(pixels: np.ndarray, longest_side: int) -> np.ndarray:
    """uint8 [H,W,...] pixels with no side above `longest_side`. Halving first is many times quicker than one step."""
    height, width = pixels.shape[:2]
    if (scale := longest_side / max(height, width)) >= 1:
        return pixels
    while max(pixels.shape[:2]) > 2 * longest_side and min(pixels.shape[:2]) > 1:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (max(1, round(width * scale)), max(1, round(height * scale))))


def close_up_window(box: Sequence[float], size: Sequence[int]) -> list[int]:
    """The xyxy part of a photo of `size` (width, height) that the page shows as the close-up of a box."""
    side = max(CLOSE_UP_FACTOR * max(box[2] - box[0], box[3] - box[1]), MIN_CLOSE_UP)
    width, height = (min(round(side), length) for length in size)
    left = min(max(round((box[0] + box[2] - width) / 2), 0), size[0] - width)
    top = min(max(round((box[1] + box[3] - height) / 2), 0), size[1] - height)
    return [left, top, left + width, top + height]


def save_crops(result: PhotoResult, picture: Picture, mirror: Mirror) -> PhotoResult:
    """Save a crop of each of the highest-scoring findings, then candidates, and return the result with their paths."""
    boxes, (pixels, scale) = list(result.all_boxes), best_pixels(picture)
    for index in [index for index, found in enumerate(boxes) if found.defect][:MAX_CROPS]:
        found, name = boxes[index], f"{output_folder.CROPS}/{_stem(result)}-{index}.jpg"
        box = np.array(found.box) * scale
        mirror.write(name, _jpeg(crop_around(pixels, box, [(box, class_colour(found.label))])))
        boxes[index] = found.model_copy(update={"crop": name})
    return result.with_boxes(boxes)


def save_preview(result: PhotoResult, picture: Picture, mirror: Mirror) -> PhotoResult:
    """Save the preview and, if that is smaller than the photo, a detail for each crop."""
    name, size = f"{output_folder.PREVIEWS}/{_stem(result)}.jpg", picture.shape[1::-1]
    is_compared = any(found.defect for found in result.all_boxes)  # when sightings are joined
    mirror.write(name, _jpeg(shrink(best_pixels(picture)[0], PREVIEW_SIZE)), keep=is_compared)
    for found in result.all_boxes:
        if detail := detail_name(found.crop, size):
            pixels = crop(picture, close_up_window(found.box, size), (DETAIL_SIZE, DETAIL_SIZE))
            mirror.write(detail, _jpeg(shrink(pixels, DETAIL_SIZE)))
    return result.model_copy(update={"preview": name})


def detail_name(crop_name: str | None, size: Sequence[int]) -> str | None:
    """Where a photo of `size` that has a preview keeps the detail that goes with a crop, if it needs one."""
    if crop_name is None or max(size) <= PREVIEW_SIZE:
        return None
    return output_folder.PREVIEWS + crop_name.removeprefix(output_folder.CROPS)


def colour_histogram(preview: Path) -> np.ndarray:
    """[216] of length 1. The product of two is their Bhattacharyya coefficient: 1 for the same colours."""
    pixels = read_photo(preview, min_size=40)
    pixels = cv2.convertScaleAbs(pixels, alpha=_MEAN_LEVEL / max(pixels.mean(), 1))  # whatever the exposure
    counts = cv2.calcHist([pixels], [0, 1, 2], None, [_COLOUR_BINS] * 3, [0, 256] * 3)
    return np.sqrt(counts.ravel() / counts.sum())


def _stem(result: PhotoResult) -> str:
    key = hashlib.sha256(f"{result.photo}\0{result.frame}".encode()).hexdigest()[:20]
    return f"{key[:2]}/{key[2:]}"


def _jpeg(pixels: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 85, colorsubsampling="420")
