"""Anti-aliased drawing in scene units, so that one scene can be drawn at any resolution."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

_SHIFT = 4  # OpenCV's sub-pixel bits
_CIRCLE = np.stack([np.cos(np.linspace(0, 2 * np.pi, 20)), np.sin(np.linspace(0, 2 * np.pi, 20))], axis=1)


class Canvas:
    """Draws on uint8 [H,W,3] `pixels`, at `scale` pixels per unit, and tracks the bounds of what it drew."""

    def __init__(self, pixels: np.ndarray, scale: float) -> None:
        self.pixels, self.scale = pixels, scale
        self.width, self.height = pixels.shape[1] / scale, pixels.shape[0] / scale
        self._drawn: list[np.ndarray] = []

    def line(self, points: ArrayLike, colour: ArrayLike, width: float) -> None:
        """A line through points [N,2], or several lines [M,N,2]."""
        lines = self._fixed_point(points)
        thickness = max(1, round(width * self.scale))
        lines = lines.reshape(-1, *lines.shape[-2:])
        cv2.polylines(self.pixels, list(lines), False, _rgb(colour), thickness, cv2.LINE_AA, _SHIFT)

    def polygon(self, points: ArrayLike, colour: ArrayLike) -> None:
        cv2.fillPoly(self.pixels, [self._fixed_point(points)], _rgb(colour), cv2.LINE_AA, _SHIFT)

    def ellipse(self, centre: ArrayLike, first_axis: ArrayLike, second_axis: ArrayLike, colour: ArrayLike) -> None:
        """A filled ellipse, given by its two half-axes as vectors."""
        self.polygon(np.asarray(centre) + _CIRCLE @ np.array([first_axis, second_axis]), colour)

    def pop_bounds(self) -> np.ndarray:
        """The xyxy box, in units, of all that was drawn since the last call."""
        points, self._drawn = np.concatenate(self._drawn), []
        return np.concatenate([points.min(axis=0), points.max(axis=0)])

    def _fixed_point(self, points: ArrayLike) -> np.ndarray:
        units = np.asarray(points, float)
        self._drawn.append(units.reshape(-1, 2))
        return ((units * self.scale - 0.5) * (1 << _SHIFT)).round().astype(np.int32)


def _rgb(colour: ArrayLike) -> list[float]:
    return np.asarray(colour, float).tolist()
