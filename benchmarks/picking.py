"""Whether `pick_photos` beats a random pick. Each seed trains on a few photos, then fine-tunes on each pick as well.

A stopped benchmark continues where it was.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import tfdefect
from benchmarks.reporting import new_parser, report
from tfdefect.datasets.formats.coco import write_coco_labels
from tfdefect.records import Dataset, Photo


def write_splits(folder: Path, dataset: Dataset, splits: Mapping[str, Sequence[Photo]]) -> Path:
    for split, photos in splits.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        named = [replace(photo, name=photo.path.name) for photo in photos]
        for photo in named:
            shutil.copyfile(photo.path, folder / split / photo.name)
        write_coco_labels(folder / split / "_annotations.coco.json", named, dataset.classes, dataset.category_ids)
    return folder


def train(run: Path, dataset: Dataset, photos: Sequence[Photo], epochs: int, settings: dict[str, object]) -> dict:
    """The scores of the last epoch, so that no epoch is chosen on the photos that score it."""
    if not (run / "report.html").exists():
        data = write_splits(run.with_name(f"{run.name}-data"), dataset, {"train": photos, "val": dataset.splits["val"]})
        settings = settings | {"train.validate_every": epochs}
        tfdefect.train(data, "cstd-lite", run, epochs=epochs, settings=settings, resume=True)
    metrics = json.loads((run / "metrics.json").read_text())
    boxes = sum(len(photo.annotations) for photo in photos)
    return {
        "photos": len(photos),
        "boxes": boxes,
        "mAP50": 100 * metrics["map50"],
        "AP50-95": 100 * metrics["coco"]["AP"],
    }


def main() -> None:
    parser = new_parser(__doc__, "picking")
    parser.add_argument("--data", type=Path, required=True, help="with train and val splits")
    parser.add_argument("--count", type=int, default=40, help="photos to start from, and to pick")
    parser.add_argument("--epochs", type=int, nargs=2, default=(40, 25), metavar=("FIRST", "SECOND"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    dataset, count, rows = tfdefect.load_dataset(arguments.data), arguments.count, []
    for seed in arguments.seeds:
        folder, photos = arguments.out / f"seed-{seed}", dataset.splits["train"]
        shuffled = [photos[index] for index in np.random.default_rng(seed).permutation(len(photos))]
        first, pool = shuffled[:count], {photo.path.name: photo for photo in shuffled[count:]}
        scores = train(folder / "first", dataset, first, arguments.epochs[0], {"train.seed": seed})
        rows.append({"seed": seed, "added": "none", **scores})

        model = tfdefect.load(folder / "first", fastest=True)
        model.predict([photo.path for photo in pool.values()], folder / "pool")
        shutil.rmtree(folder / "to-label", ignore_errors=True)
        picked = [
            pool[Path(one.photo).name] for one in tfdefect.pick_photos(folder / "pool", folder / "to-label", count)
        ]
        settings = {"train.seed": seed, "train.start_from": folder / "first", "train.frozen_share": 0}
        settings |= {"detect.views": "closer", "detect.unfamiliar_share": 0}
        for name, added in (("random", shuffled[count : 2 * count]), ("picked", picked)):
            scores = train(folder / name, dataset, first + added, arguments.epochs[1], settings)
            rows.append({"seed": seed, "added": name, **scores})
    report(arguments.out, rows)


if __name__ == "__main__":
    main()
