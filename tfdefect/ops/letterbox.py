"""Fitting a photo into the network's input on the host. `resize` is its twin inside a graph."""

import cv2
import numpy as np

PAD_GREY = 114


def fitted_size(photo: tuple[int, int], size: tuple[int, int], stretch: bool = False) -> tuple[int, int]:
    """The (height, width) that a photo of that (height, width) takes up in an input of `size`."""
    if stretch:
        return size
    scale = min(size[0] / photo[0], size[1] / photo[1])
    return max(1, int(photo[0] * scale + 0.5)), max(1, int(photo[1] * scale + 0.5))


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize uint8 [H,W,3] to (height, width). Shrinking averages, so that no small object falls between samples."""
    if pixels.shape[:2] == tuple(size):
        return pixels
    shrinks = size[0] <= pixels.shape[0] and size[1] <= pixels.shape[1]
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def pad(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Extend uint8 [h,w,3] with grey, below and to the right, to (height, width)."""
    below, right = size[0] - pixels.shape[0], size[1] - pixels.shape[1]
    return cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PAD_GREY,) * 3)


def box_scale(photo: tuple[int, int], fitted: tuple[int, int]) -> np.ndarray:
    """The [4] factors that take xyxy boxes from a photo's pixels to its fitted size."""
    return np.array([fitted[1] / photo[1], fitted[0] / photo[0]] * 2, np.float32)


def letterbox(pixels: np.ndarray, size: tuple[int, int], stretch: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The uint8 input of `size` (height, width) for a photo, and its `box_scale`."""
    photo = pixels.shape[0], pixels.shape[1]
    fitted = fitted_size(photo, size, stretch)
    return pad(resize(pixels, fitted), size), box_scale(photo, fitted)


def input_size_for(photos: np.ndarray, long_side: int) -> tuple[int, int]:
    """An input (height, width), in multiples of 32, shaped like the median of [N,2] photo sizes and no larger."""
    shrunk = photos * np.minimum(1, long_side / photos.max(axis=1, keepdims=True))
    height, width = np.maximum(64, np.ceil(np.median(shrunk, axis=0).round() / 32) * 32)
    return int(height), int(width)
