"""Writes two small data sets, on which a recipe can be tried in minutes.

`defects` is of noisy labels and no equipment: a window of each of 100 of IDD's training photos, around a defect and
enlarged as a closer view would be. Each validation photo gives three windows. `insulators` is of clean labels, so it
shows how tight the boxes are: 68 of CPLID's training photos and all its validation photos, at a third of their size.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import tfdefect
from tfdefect.datasets.formats.coco import write_coco_labels
from tfdefect.ops.arrays import box_area
from tfdefect.records import Annotations, Photo

WINDOW, ENLARGED = 128, 224  # sides in pixels


def cut(photo: Photo, window: np.ndarray, size: tuple[int, int], labels: np.ndarray, path: Path) -> Photo:
    """An xyxy window at `size` (width, height). `labels` maps each class to its new one, or to -1."""
    (left, top, right, bottom), old = window, photo.annotations
    pixels = tfdefect.read_photo(photo.path)[top:bottom, left:right]
    method = cv2.INTER_AREA if size[0] < right - left else cv2.INTER_LINEAR
    Image.fromarray(cv2.resize(pixels, size, interpolation=method)).save(path, quality=95)
    moved = (old.boxes - [left, top] * 2) * np.tile(np.divide(size, (right - left, bottom - top)), 2)
    boxes = np.clip(moved, 0, size * 2).astype(np.float32)
    kept = (labels[old.labels] >= 0) & (box_area(boxes) > 0.5 * box_area(moved))
    new = Annotations(boxes[kept], labels[old.labels][kept], old.ignore[kept])
    return Photo(path, *size, new, len(list(path.parent.iterdir())), name=path.name)


def write_defects(idd: Path, out: Path, random: np.random.Generator) -> None:
    dataset = tfdefect.load_dataset(idd)
    names = [name for name in dataset.classes if name != "insulator"]
    labels = np.array([names.index(name) if name in names else -1 for name in dataset.classes])
    for split, count, windows in (("train", 100, 1), ("val", None, 3)):
        (folder := out / split).mkdir(parents=True)
        defective = [photo for photo in dataset.splits[split] if (labels[photo.annotations.labels] >= 0).any()]
        written = []
        for index in random.permutation(len(defective))[:count].repeat(windows):
            photo = defective[index]
            box = random.choice(photo.annotations.boxes[labels[photo.annotations.labels] >= 0])
            corner = (box[:2] + box[2:]) / 2 - WINDOW * random.uniform(0.25, 0.75, 2)
            corner = np.clip(corner, 0, (photo.width - WINDOW, photo.height - WINDOW)).astype(int)
            window, path = np.concatenate([corner, corner + WINDOW]), folder / f"{len(written):03}.jpg"
            written.append(cut(photo, window, (ENLARGED, ENLARGED), labels, path))
        write_coco_labels(folder / "labels.json", written, names, range(1, len(names) + 1))


def write_insulators(cplid: Path, out: Path, random: np.random.Generator) -> None:
    dataset = tfdefect.load_dataset(cplid)
    labels = np.arange(len(dataset.classes))
    for split, count in (("train", 68), ("val", None)):
        (folder := out / split).mkdir(parents=True)
        photos = [dataset.splits[split][index] for index in random.permutation(len(dataset.splits[split]))[:count]]
        written = [
            cut(one, np.array([0, 0, one.width, one.height]), (256, 192), labels, folder / f"{number:03}.jpg")
            for number, one in enumerate(photos)
        ]
        write_coco_labels(folder / "labels.json", written, dataset.classes, (labels + 1).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("idd", "cplid", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    write_defects(arguments.idd, arguments.out / "defects", np.random.default_rng(0))
    write_insulators(arguments.cplid, arguments.out / "insulators", np.random.default_rng(0))


if __name__ == "__main__":
    main()
