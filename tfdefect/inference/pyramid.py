"""A very large photo at half size. Most of its views shrink it anyway, and a JPEG decodes far quicker at that size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tfdefect.inference.views.viewer import MIN_SEARCH_SCALE, Viewer
from tfdefect.limits import MAX_PHOTO_BYTES, read_bytes
from tfdefect.media.photos import decode_photo, read_header, read_photo

MIN_SHRINK = 2  # a view that shrinks a photo less is cut from its full size


@dataclass(frozen=True, eq=False)
class Pyramid:
    shape: tuple[int, int, int]  # of the full size
    half: np.ndarray
    decode: Callable[[], np.ndarray]

    @cached_property
    def full(self) -> np.ndarray:
        return self.decode()

    @property
    def nbytes(self) -> int:
        return int(np.prod(self.shape))


Picture = np.ndarray | Pyramid  # uint8 [H,W,3] RGB


def read_picture(viewer: Viewer, path: Path) -> Picture:
    """The photo as `viewer` needs it."""
    if viewer.mode != "closer":
        return read_photo(path)
    width, height, _ = read_header(path)
    scale = min(viewer.model.size[0] / height, viewer.model.size[1] / width)
    if scale >= MIN_SEARCH_SCALE or not viewer.looks_again((width, height)):
        return read_photo(path)
    decode = partial(decode_photo, read_bytes(path, MAX_PHOTO_BYTES), str(path))
    half = decode(min_size=(min(width, height) + 1) // 2)
    return half if half.shape[:2] == (height, width) else Pyramid((height, width, 3), half, decode)


def crop(picture: Picture, window: Sequence[int], min_size: tuple[int, int]) -> np.ndarray:
    """An xyxy window's pixels, at half size if they are to be shrunk far to fit `min_size` (height, width)."""
    left, top, right, bottom = window
    if not isinstance(picture, Pyramid):
        return picture[top:bottom, left:right]
    if max((bottom - top) / min_size[0], (right - left) / min_size[1]) < MIN_SHRINK:
        return picture.full[top:bottom, left:right]
    return picture.half[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2]


def best_pixels(picture: Picture) -> tuple[np.ndarray, float]:
    """The largest copy that has been decoded, and its pixels per photo pixel."""
    if not isinstance(picture, Pyramid):
        return picture, 1.0
    return (picture.full, 1.0) if "full" in vars(picture) else (picture.half, 0.5)
