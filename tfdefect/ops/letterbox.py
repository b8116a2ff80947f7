"""Letterboxing a photo to the network's input on the host. `ops.resize` does the same inside a graph."""

import cv2
import numpy as np

PAD_GREY = 114


def letterboxed_size(photo_size: tuple[int, int], size: tuple[int, int], stretch: bool = False) -> tuple[int, int]:
    """The (height, width) that a photo of `photo_size` takes up in an input of `size`."""
    if stretch:
        return size
    scale = min(size[0] / photo_size[0], size[1] / photo_size[1])
    return max(1, int(photo_size[0] * scale + 0.5)), max(1, int(photo_size[1] * scale + 0.5))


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


def box_scale(photo_size: tuple[int, int], new_size: tuple[int, int]) -> np.ndarray:
    """The [4] factors that take xyxy boxes from a photo's pixels to its resized copy."""
    return np.array([new_size[1] / photo_size[1], new_size[0] / photo_size[0]] * 2, np.float32)


def letterbox(pixels: np.ndarray, size: tuple[int, int], stretch: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Resize a photo, keeping its aspect ratio, and pad it below and to the right.

    Args:
        pixels: uint8 [H,W,3].
        size: The input's (height, width).
        stretch: Whether to fill the input instead, whatever the aspect ratio.

    Returns:
        The uint8 [*size,3] input, and the [4] factors that take xyxy boxes from the photo to it.
    """
    photo_size = pixels.shape[0], pixels.shape[1]
    new_size = letterboxed_size(photo_size, size, stretch)
    return pad(resize(pixels, new_size), size), box_scale(photo_size, new_size)


def input_size_for(photo_sizes: np.ndarray, long_side: int) -> tuple[int, int]:
    """An input (height, width), in multiples of 32, shaped like the median of [N,2] photo sizes and no larger."""
    shrunk = photo_sizes * np.minimum(1, long_side / photo_sizes.max(axis=1, keepdims=True))
    height, width = np.maximum(64, np.ceil(np.median(shrunk, axis=0).round() / 32) * 32)
    return int(height), int(width)
