"""Accuracy and cost of each way of seeing a photo, and of the same photos joined into frames to make them far."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.reporting import new_parser, report
from tfdefect.api.predict import load
from tfdefect.datasets import load_dataset, select_split
from tfdefect.evaluation import score
from tfdefect.evaluation.summary import percent
from tfdefect.media.photos import read_photo
from tfdefect.ops.letterbox import letterbox
from tfdefect.records import Annotations, Photo, relabel


def join(photos: Sequence[Photo], id: int) -> tuple[Photo, np.ndarray]:
    """Four photos, two by two, in a frame of twice their median size. Each is letterboxed into its quarter."""
    height, width = np.median([(photo.height, photo.width) for photo in photos], axis=0).astype(int).tolist()
    cells, boxes = [], []
    for index, photo in enumerate(photos):
        pixels, scale = letterbox(read_photo(photo.path), (height, width))
        cells.append(pixels)
        boxes.append(photo.annotations.boxes * scale + np.float32([index % 2 * width, index // 2 * height] * 2))
    labels, ignore = (np.concatenate([getattr(p.annotations, name) for p in photos]) for name in ("labels", "ignore"))
    annotations = Annotations(np.concatenate(boxes), labels, ignore)
    frame = np.vstack([np.hstack(cells[:2]), np.hstack(cells[2:])])
    return replace(photos[0], width=2 * width, height=2 * height, annotations=annotations, id=id), frame


def main() -> None:
    parser = new_parser(__doc__, "views")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split")
    parser.add_argument("--scales", type=float, nargs="*", default=[], help="scales of tiles to try too")
    parser.add_argument("--joined", action="store_true", help="also join the photos in fours; each is in two frames")
    arguments = parser.parse_args()
    predictor, dataset, rows = load(arguments.model, fastest=True), load_dataset(arguments.data), []
    names = predictor.metadata.classes
    photos = relabel(select_split(dataset, arguments.split)[1], dataset.classes, names)
    sets = {"as they are": [(photo, read_photo(photo.path)) for photo in photos]}
    if arguments.joined:
        sets["joined"] = [join((photos * 2)[start : start + 4], start) for start in range(0, len(photos), 2)]
    for name, pairs in sets.items():
        labelled, pixels = zip(*pairs, strict=True)
        for tiles in ("auto", "off", *arguments.scales):
            detections = list(predictor.detect(pixels, tiles))
            metrics = score(labelled, detections, names).metrics
            rows.append(
                {
                    "photos": f"{len(pairs)}, {name}",
                    "--tiles": str(tiles),
                    "mAP50": percent(metrics["map50"]),
                    "95% interval": " to ".join(map(percent, metrics["map50_interval"] or ())),
                    "AP50-95": percent(metrics["coco"]["AP"]),
                    "views a photo": float(np.mean([found.views for found in detections])),
                }
            )
    report(arguments.out, rows, f"The model's own views are: {predictor.metadata.views}.")


if __name__ == "__main__":
    main()
