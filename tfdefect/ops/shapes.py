"""The bounding boxes of the shapes that labelling tools draw, in plain Python."""

import math
from collections.abc import Iterable, Sequence

Box = tuple[float, float, float, float]  # xyxy


def turn_box(box: Box, degrees: float) -> Box:
    """The bounding box of a rectangle that is rotated about its centre, as CVAT does it."""
    x0, y0, x1, y1 = box
    return rotated_box(((x0 + x1) / 2, (y0 + y1) / 2), ((x1 - x0) / 2, (y1 - y0) / 2), degrees) if degrees else box


def polygon_box(points: Iterable[Sequence[float]]) -> Box:
    """The bounding box of (x, y) points."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def line_box(points: Iterable[Sequence[float]]) -> Box | None:
    """The bounding box of a polyline in pixels, or None if it is horizontal or vertical and so has no area."""
    x0, y0, x1, y1 = box = polygon_box(points)
    return box if min(x1 - x0, y1 - y0) >= 1 else None


def rotated_box(centre: Sequence[float], radii: Sequence[float], degrees: float, *, ellipse: bool = False) -> Box:
    """The bounding box of a rectangle or an ellipse with half-sides `radii`, rotated about its centre."""
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    parts = (radii[0] * cos, radii[1] * sin), (radii[0] * sin, radii[1] * cos)
    dx, dy = (math.hypot(*part) if ellipse else sum(part) for part in parts)
    return centre[0] - dx, centre[1] - dy, centre[0] + dx, centre[1] + dy
