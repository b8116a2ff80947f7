"""The labelled objects. Sizes are in scene units, which are pixels at 256×192."""

import numpy as np

from tfdefect.datasets.demo.canvas import Canvas

_GLAZES = np.array([(150, 58, 40), (30, 138, 128), (122, 52, 62), (44, 98, 160)])
_IRON = (44, 46, 52)


def draw_insulator(
    canvas: Canvas, rng: np.random.Generator, top: np.ndarray, bottom: np.ndarray, damaged: bool
) -> np.ndarray | None:
    """A string of discs. If `damaged`, returns the xyxy box of the gap together with the disc on each side of it."""
    length = float(np.linalg.norm(bottom - top))
    along = (bottom - top) / length
    radius = rng.uniform(5.5, 7.5)
    across = np.array([along[1], -along[0]]) * radius
    count = max(7, round(length / 4.8))
    centres = np.linspace(top + 2 * along, bottom - 2 * along, count)
    gap = int(rng.integers(1, count - 2))
    missing = (gap, gap + 1) if damaged else ()
    glaze = _GLAZES[rng.integers(len(_GLAZES))] + rng.uniform(-12, 12, 3)
    canvas.line([top, bottom], _IRON, 1.2)
    for index, centre in enumerate(centres):
        if index in missing:
            canvas.ellipse(centre, across * 0.24, along * 1.3, (232, 226, 208))
        else:
            canvas.ellipse(centre, across, along * 1.6, glaze * 0.75)
            canvas.ellipse(centre - along * 0.5, across * 0.8, along * 0.8, glaze + 28)
    if not damaged:
        return None
    neighbours, extent = centres[[gap - 1, gap + 2]], np.hypot(across, along * 1.6)
    return np.concatenate([neighbours.min(axis=0) - extent, neighbours.max(axis=0) + extent])


def draw_nest(canvas: Canvas, rng: np.random.Generator, centre: np.ndarray) -> None:
    radii = rng.uniform(9, 14) * np.array([1, rng.uniform(0.6, 0.75)])
    straw = np.array([128, 94, 50]) + rng.uniform(-14, 14)
    canvas.ellipse(centre, (radii[0] * 0.88, 0), (0, radii[1] * 0.85), straw * 0.55)
    for shade in (0.7, 1.0, 1.45):
        angles = rng.uniform(0, 2 * np.pi, (12, 1)) + rng.uniform(1, 2.4, (12, 1)) * (0, 1)
        twigs = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * rng.uniform(0.55, 1.05, (12, 2, 1))
        canvas.line(centre + twigs * radii, straw * shade, 0.4)


def draw_damper(canvas: Canvas, rng: np.random.Generator, clamp: np.ndarray, along: np.ndarray) -> None:
    """A Stockbridge damper: two weights on a short cable, under a wire that runs in the direction `along`."""
    size = rng.uniform(0.9, 1.3)
    along, down = along * size, np.array([-along[1], along[0]]) * np.sign(along[0]) * size
    middle = clamp + 7 * down
    canvas.line([clamp - down, middle], _IRON, 1.6)
    canvas.line([middle - 7 * along, middle + 7 * along], _IRON, 0.8)
    for side in (-1, 1):
        weight = middle + side * 6.5 * along
        canvas.ellipse(weight, 3.6 * along, 2.7 * down, _IRON)
        canvas.ellipse(weight - down, 2.2 * along, 0.6 * down, (120, 124, 132))
