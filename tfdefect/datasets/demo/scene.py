"""Drawing and writing scenes: a tower in a landscape, with its insulators, wires, dampers and nests."""

from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from tfdefect.datasets.demo.canvas import Canvas
from tfdefect.datasets.demo.equipment import draw_damper, draw_insulator, draw_nest
from tfdefect.datasets.demo.landscape import draw_landscape, draw_tower, draw_wire
from tfdefect.datasets.formats.coco import write_coco_labels
from tfdefect.records import Annotations, Photo
from tfdefect.urls import local_path

CLASS_NAMES = ("insulator", "missing-disc", "nest", "damper")
_BASE_SIZE = (256, 192)  # scene units that are always in view, whatever the size in pixels
_MIN_SCALE = 2  # pixels per unit; smaller scenes are supersampled, as OpenCV's thin lines are too thick


def write_demo_scenes(
    folder: str | Path,
    *,
    train: int = 600,
    val: int = 100,
    test: int = 100,
    size: tuple[int, int] = (256, 192),
    seed: int = 0,
) -> Path:
    """Write synthetic power-line scenes as a COCO data set.

    Args:
        folder: Where to write. Each split gets a subfolder.
        train, val, test: The number of scenes in each split; 0 omits it.
        size: Each photo's (width, height) in pixels.
        seed: A scene depends only on this, its split and its number, so the splits share none.

    Returns:
        `folder`, as a `Path`.

    Example:
        >>> dataset = tfdefect.load_dataset(tfdefect.write_demo_scenes("scenes", train=20, val=5, test=5))
    """
    folder = local_path(folder)
    for split_number, (split, count) in enumerate({"train": train, "val": val, "test": test}.items()):
        if not count:
            continue
        (folder / split).mkdir(parents=True, exist_ok=True)
        photos = []
        for number in range(1, count + 1):
            pixels, annotations = draw_scene(np.random.default_rng([seed, split_number, number]), size)
            path = folder / split / f"synthetic-{split}-{number:04}.jpg"
            path.write_bytes(simplejpeg.encode_jpeg(pixels, quality=92))
            photos.append(Photo(path, *size, annotations, number, name=path.name))
        write_coco_labels(
            folder / split / "_annotations.coco.json", photos, CLASS_NAMES, range(1, len(CLASS_NAMES) + 1)
        )
    return folder


def draw_scene(rng: np.random.Generator, size: tuple[int, int] = _BASE_SIZE) -> tuple[np.ndarray, Annotations]:
    """uint8 [H,W,3] RGB pixels of `size` (width, height), and their labels. Objects grow with the size."""
    scale = min(size[0] / _BASE_SIZE[0], size[1] / _BASE_SIZE[1])
    oversample = int(np.ceil(_MIN_SCALE / scale))
    canvas = Canvas(np.empty((size[1] * oversample, size[0] * oversample, 3), np.uint8), scale * oversample)
    draw_landscape(canvas, rng)
    objects = _draw_power_line(canvas, rng)
    pixels = cv2.resize(canvas.pixels, size, interpolation=cv2.INTER_AREA)
    pixels = cv2.addWeighted(pixels, rng.uniform(0.9, 1.05), rng.integers(0, 8, pixels.shape, np.uint8), 1, -4)
    boxes = (np.array([box for _, box in objects]) * scale).clip(0, size * 2).astype(np.float32)
    labels = np.array([CLASS_NAMES.index(name) for name, _ in objects], np.int32)
    return pixels, Annotations(boxes, labels, np.zeros(len(labels), bool))


def _draw_power_line(canvas: Canvas, rng: np.random.Generator) -> list[tuple[str, np.ndarray]]:
    arm_length = rng.uniform(42, 62)
    x = rng.uniform(arm_length + 24, canvas.width - arm_length - 24)
    arm_heights = rng.uniform(24, canvas.height - 146) + np.array([0, rng.uniform(72, 80)])
    steel = np.array([104, 110, 118]) + rng.uniform(-14, 24)
    far_foot = canvas.height * 0.88
    far_x = (x + canvas.width * rng.uniform(0.35, 0.65)) % canvas.width
    draw_tower(canvas, far_x, far_foot - np.array([44, 32]), 12, steel + 44, far_foot, stroke=0.4)
    draw_tower(canvas, x, arm_heights, arm_length, steel, canvas.height + 4)

    strings, wires, slope = [], [], rng.uniform(-0.12, 0.12)
    for y in arm_heights:
        for side in (-1, 1):
            top = np.array([x + side * (arm_length - 2), y + 1])
            swing = rng.uniform(-0.25, 0.25)
            bottom = top + rng.uniform(36, 52) * np.array([np.sin(swing), np.cos(swing)])
            strings.append((top, bottom))
            for direction in (-1, 1):
                end = bottom + direction * canvas.width * np.array([1, slope + 0.05 * side])
                wires.append(draw_wire(canvas, bottom, end, sag=12))

    objects = []
    canvas.pop_bounds()
    for top, bottom in strings:
        gap = draw_insulator(canvas, rng, top, bottom, damaged=rng.random() < 0.4)
        objects.append(("insulator", canvas.pop_bounds()))
        if gap is not None:
            objects.append(("missing-disc", gap))
    for y in arm_heights:
        if rng.random() < 0.6:
            draw_nest(canvas, rng, np.array([x + rng.uniform(-1, 1) * (arm_length - 26), y - 7]))
            objects.append(("nest", canvas.pop_bounds()))
    for wire in wires:
        index = rng.integers(3, 7)
        along = wire[index + 1] - wire[index]
        if rng.random() < 0.45 and _is_free(wire[index] + (0, 5), canvas, objects):
            draw_damper(canvas, rng, wire[index], along / np.linalg.norm(along))
            objects.append(("damper", canvas.pop_bounds()))
    return objects


def _is_free(centre: np.ndarray, canvas: Canvas, objects: list[tuple[str, np.ndarray]]) -> bool:
    """Whether a damper there would be fully in view and clear of every other object."""
    low, high = centre - (15, 10), centre + np.array([15, 10])
    inside = (low > 0).all() and (high < (canvas.width, canvas.height)).all()
    return bool(inside) and not any((low < box[2:]).all() and (high > box[:2]).all() for _, box in objects)
