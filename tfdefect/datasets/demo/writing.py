"""Write scenes as a COCO data set."""

from pathlib import Path

import numpy as np
import simplejpeg

from tfdefect.datasets.demo.scene import CLASSES, draw_scene
from tfdefect.datasets.formats.coco import write_coco_labels
from tfdefect.records import Photo


def write_demo_scenes(
    folder: str | Path,
    *,
    train: int = 600,
    val: int = 100,
    test: int = 100,
    size: tuple[int, int] = (256, 192),
    seed: int = 0,
) -> Path:
    """Draw that many scenes a split, of `size` (width, height), into `folder`, and return it.

    A scene depends only on the seed, its split and its number, so the splits share none.
    """
    folder = Path(folder)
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
        write_coco_labels(folder / split / "_annotations.coco.json", photos, CLASSES, range(1, len(CLASSES) + 1))
    return folder
