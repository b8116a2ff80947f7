"""The unlabelled background: sky, hills, trees, birds, towers and wires."""

import cv2
import numpy as np

from tfdefect.datasets.demo.canvas import Canvas

# (zenith, horizon) on a clear day, in haze, under cloud and at dusk.
_SKIES = np.array(
    [
        [(84, 144, 216), (200, 222, 238)],
        [(130, 172, 214), (226, 230, 230)],
        [(156, 166, 180), (216, 220, 222)],
        [(104, 134, 190), (244, 214, 180)],
    ]
)
_FIELDS = np.array([(112, 146, 84), (138, 156, 92), (170, 164, 112), (96, 134, 92)])
_BIRD = np.array([(-1, -0.5), (0, 0), (1, -0.6)])


def draw_landscape(canvas: Canvas, rng: np.random.Generator) -> None:
    zenith, haze = _SKIES[rng.integers(len(_SKIES))] + rng.uniform(-8, 8, 3)
    horizon = canvas.height * rng.uniform(0.6, 0.85)
    depth = np.linspace(0, canvas.height / horizon, 48).clip(0, 1)[:, None, None]
    noise = sum(cv2.resize(rng.random((n * 2, n)), (64, 48), interpolation=cv2.INTER_CUBIC) / n for n in (3, 6, 12))
    cloud = np.clip((noise - rng.uniform(0.27, 0.36)) * 4, 0, 0.8)[..., None]
    sky = (zenith + (haze - zenith) * depth) * (1 - cloud) + 246 * cloud
    canvas.pixels[:] = cv2.resize(sky.clip(0, 255).astype(np.uint8), canvas.pixels.shape[1::-1])

    field, xs = _FIELDS[rng.integers(len(_FIELDS))], np.linspace(-2, canvas.width + 2, 40)
    for nearness in (0.3, 0.55, 0.8, 1.0):
        waves = sum(np.sin(xs / length + rng.uniform(0, 7)) * length for length in (47, 19, 8))
        ridge = horizon + (nearness - 0.45) * 1.2 * (canvas.height - horizon) + waves * 0.17 * (1.3 - nearness)
        colour = haze + (field + rng.uniform(-10, 10, 3) - haze) * nearness
        bottom = canvas.height + 40
        canvas.polygon([*zip(xs, ridge, strict=True), (xs[-1], bottom), (xs[0], bottom)], colour)
        if nearness > 0.5:
            for index in rng.integers(len(xs), size=rng.integers(6)):
                foot, radius = np.array([xs[index], ridge[index] + 2]), rng.uniform(3, 6) * nearness
                foliage = colour * (0.7, 0.82, 0.7)
                canvas.line([foot, foot - (0, radius)], foliage * 0.7, 0.6)
                canvas.ellipse(foot - (0, 1.6 * radius), (radius * 0.8, 0), (0, radius), foliage)
    for _ in range(rng.integers(4)):
        centre = rng.uniform(0, (canvas.width, horizon * 0.8))
        canvas.line(centre + rng.uniform(1.5, 3) * _BIRD, (70, 72, 80), 0.4)


def draw_tower(
    canvas: Canvas, x: float, arm_heights: np.ndarray, arm: float, steel: np.ndarray, foot: float, stroke: float = 1
) -> None:
    """A lattice tower, with a cross-arm of length `arm` on both sides at each height. `stroke` scales line widths."""
    ys = np.linspace(arm_heights[0] - 0.3 * arm, foot, 11)
    half_widths = arm * (0.07 + 0.36 * np.linspace(0, 1, len(ys)) ** 1.7)
    for side in (-1, 1):
        zigzag = x + side * half_widths * (-1) ** np.arange(len(ys))
        canvas.line(np.stack([zigzag, ys], axis=1), steel + 22, 0.5 * stroke)
        canvas.line([(x, ys[0] - 0.2 * arm), *zip(x + side * half_widths, ys, strict=True)], steel, stroke)
        for y in arm_heights:
            canvas.line([(x, y), (x + side * arm, y), (x, y - 0.22 * arm)], steel, 0.8 * stroke)
            along = np.linspace(0.15, 0.9, 7)
            rise = 0.22 * arm * (1 - along) * (np.arange(7) % 2)
            canvas.line(np.stack([x + side * arm * along, y - rise], axis=1), steel + 22, 0.4 * stroke)


def draw_wire(canvas: Canvas, start: np.ndarray, end: np.ndarray, sag: float) -> np.ndarray:
    """A hanging wire; returns points [N,2] along it."""
    along = np.linspace(0, 1, 33)[:, None]
    points = start + (end - start) * along + (0, 4 * sag) * along * (1 - along)
    canvas.line(points, (88, 92, 100), 0.45)
    return points
