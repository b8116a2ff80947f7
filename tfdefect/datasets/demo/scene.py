"""One scene: a tower in a landscape, with its insulators, wires, dampers and nests."""

import cv2
import numpy as np

from tfdefect.datasets.demo.canvas import Canvas
from tfdefect.datasets.demo.equipment import draw_damper, draw_insulator, draw_nest
from tfdefect.datasets.demo.landscape import draw_landscape, draw_tower, draw_wire
from tfdefect.records import Annotations

CLASSES = ("insulator", "missing-disc", "nest", "damper")
_UNITS = (256, 192)  # the least that a scene shows, whatever its size in pixels
_SMOOTH_SCALE = 2  # pixels a unit; smaller scenes are drawn this large and shrunk, as OpenCV's thin lines are too fat


def draw_scene(rng: np.random.Generator, size: tuple[int, int] = _UNITS) -> tuple[np.ndarray, Annotations]:
    """uint8 [H,W,3] RGB pixels of `size` (width, height), and their labels. Objects grow with the size."""
    scale = min(size[0] / _UNITS[0], size[1] / _UNITS[1])
    enlarge = int(np.ceil(_SMOOTH_SCALE / scale))
    canvas = Canvas(np.empty((size[1] * enlarge, size[0] * enlarge, 3), np.uint8), scale * enlarge)
    draw_landscape(canvas, rng)
    objects = _draw_line(canvas, rng)
    pixels = cv2.resize(canvas.pixels, size, interpolation=cv2.INTER_AREA)
    pixels = cv2.addWeighted(pixels, rng.uniform(0.9, 1.05), rng.integers(0, 8, pixels.shape, np.uint8), 1, -4)
    boxes = (np.array([box for _, box in objects]) * scale).clip(0, size * 2).astype(np.float32)
    labels = np.array([CLASSES.index(name) for name, _ in objects], np.int32)
    return pixels, Annotations(boxes, labels, np.zeros(len(labels), bool))


def _draw_line(canvas: Canvas, rng: np.random.Generator) -> list[tuple[str, np.ndarray]]:
    reach = rng.uniform(42, 62)
    x = rng.uniform(reach + 24, canvas.width - reach - 24)
    arm_heights = rng.uniform(24, canvas.height - 146) + np.array([0, rng.uniform(72, 80)])
    steel = np.array([104, 110, 118]) + rng.uniform(-14, 24)
    far_foot = canvas.height * 0.88
    far_x = (x + canvas.width * rng.uniform(0.35, 0.65)) % canvas.width
    draw_tower(canvas, far_x, far_foot - np.array([44, 32]), 12, steel + 44, far_foot, weight=0.4)
    draw_tower(canvas, x, arm_heights, reach, steel, canvas.height + 4)

    strings, wires, slope = [], [], rng.uniform(-0.12, 0.12)
    for y in arm_heights:
        for side in (-1, 1):
            top = np.array([x + side * (reach - 2), y + 1])
            swing = rng.uniform(-0.25, 0.25)
            bottom = top + rng.uniform(36, 52) * np.array([np.sin(swing), np.cos(swing)])
            strings.append((top, bottom))
            for direction in (-1, 1):
                end = bottom + direction * canvas.width * np.array([1, slope + 0.05 * side])
                wires.append(draw_wire(canvas, bottom, end, sag=12))

    objects = []
    canvas.take_extent()
    for top, bottom in strings:
        gap = draw_insulator(canvas, rng, top, bottom, damaged=rng.random() < 0.4)
        objects.append(("insulator", canvas.take_extent()))
        if gap is not None:
            objects.append(("missing-disc", gap))
    for y in arm_heights:
        if rng.random() < 0.6:
            draw_nest(canvas, rng, np.array([x + rng.uniform(-1, 1) * (reach - 26), y - 7]))
            objects.append(("nest", canvas.take_extent()))
    for wire in wires:
        index = rng.integers(3, 7)
        along = wire[index + 1] - wire[index]
        if rng.random() < 0.45 and _is_free(wire[index] + (0, 5), canvas, objects):
            draw_damper(canvas, rng, wire[index], along / np.linalg.norm(along))
            objects.append(("damper", canvas.take_extent()))
    return objects


def _is_free(centre: np.ndarray, canvas: Canvas, objects: list[tuple[str, np.ndarray]]) -> bool:
    """Whether a damper there would be wholly in view and clear of every other object."""
    low, high = centre - (15, 10), centre + np.array([15, 10])
    inside = (low > 0).all() and (high < (canvas.width, canvas.height)).all()
    return bool(inside) and not any((low < box[2:]).all() and (high > box[:2]).all() for _, box in objects)
