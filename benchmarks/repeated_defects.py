"""How often a defect is listed twice, and two defects as one. The labels stand in for a detector, with noise.

Each labelled photo is seen again through random warps and exposures: as three photos, or as a video in which a third
of the boxes are missed. Nothing has a position, so only the pictures keep defects apart. A warp has no parallax.
"""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import tfdefect
from benchmarks.reporting import new_parser, report
from tfdefect.equipment.classes import infer_defect_classes
from tfdefect.flight.inputs import list_sources
from tfdefect.flight.results import Job
from tfdefect.flight.running import run_job
from tfdefect.inference.starter import starter_metadata
from tfdefect.media.video import Frame, write_frames
from tfdefect.records import Examined, Photo

FRAMES = 30


def views(photo: Photo, moves: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of [V,5] moves, from -1 to 1: the pixels, and the photo's boxes [N,4] in them."""
    pixels, size = tfdefect.read_photo(photo.path), np.array([photo.width, photo.height])
    for angle, zoom, across, down, exposure in moves:
        matrix = cv2.getRotationMatrix2D(size / 2, 15 * angle, 1.2 * 1.2**zoom)
        matrix[:, 2] += 0.1 * size * (across, down)
        warped = cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        starts, ends = np.split(photo.annotations.boxes, 2, axis=1)
        centres = (starts + ends) / 2 @ matrix[:, :2].T + matrix[:, 2]
        sizes = np.sqrt((ends - starts) ** 2 @ matrix[:, :2].T ** 2)
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        yield (
            cv2.convertScaleAbs(warped, alpha=1 + 0.15 * exposure),
            boxes + rng.normal(0, 0.05, boxes.shape) * np.tile(sizes, 2),
        )


def measure(data: Path, kind: str, folder: Path, limit: int) -> dict[str, object]:
    dataset, rng = tfdefect.load_dataset(data), np.random.default_rng(0)
    defects = infer_defect_classes(dataset.classes, dataset.splits["val"])
    is_defect = np.isin(dataset.classes, defects)
    photos = [photo for photo in dataset.splits["val"] if is_defect[photo.annotations.labels].any()][:limit]
    shutil.rmtree(folder, ignore_errors=True)
    (flight := folder / "flight").mkdir(parents=True)
    detections, truth = [], {}
    for number, photo in enumerate(photos):
        moves = np.linspace(*rng.uniform(-1, 1, (2, 5)), FRAMES) if kind == "video" else rng.uniform(-1, 1, (3, 5))
        frames, labels = [], photo.annotations.labels
        for index, (pixels, boxes) in enumerate(views(photo, moves, rng)):
            seen = (
                is_defect[labels] & (boxes > 0).all(axis=1) & (boxes[:, 2:] < (photo.width, photo.height)).all(axis=1)
            )
            rows = np.flatnonzero(seen & (rng.random(len(seen)) > (kind == "video") / 3))
            scores = 0.9 - rows / 1000  # which tells them apart afterwards
            detections.append(Examined(boxes[rows], scores, labels[rows]))
            name = f"{number:03}.mp4" if kind == "video" else f"{number:03}-{index}.jpg"
            truth |= {(name, round(score, 5)): (number, row) for score, row in zip(scores, rows, strict=True)}
            frames.append(Frame(index, index / 15, pixels))
            if kind != "video":
                Image.fromarray(pixels).save(flight / name, quality=90)
        if kind == "video":
            write_frames(flight / name, frames)

    names = {"classes": dataset.classes, "category_ids": dataset.category_ids, "defect_classes": defects}
    model = starter_metadata().model_copy(update=names | {"thresholds": (0.5,) * len(is_defect)})
    sources, root = list_sources(flight)
    job = Job(format_version=2, model=model, weights="", thresholds=model.thresholds, tiles="off", every=1, root=root)
    start, answers = time.perf_counter(), iter(detections)
    inspection = run_job(lambda pictures, _: (next(answers) for _ in pictures), job, sources, folder / "out", False)
    seconds = time.perf_counter() - start
    listed = [{truth[one.result.photo, one.found.score] for one in defect.sightings} for defect in inspection.defects]
    return {
        "data": data.name,
        "seen as": kind,
        "sightings": sum(len(defect.sightings) for defect in inspection.defects),
        "defects": len(set(truth.values())),
        "rows": len(listed),
        "rows that join two labels": sum(len(labels) > 1 for labels in listed),
        "ms a picture": 1000 * seconds / len(inspection),
    }


def main() -> None:
    parser = new_parser(__doc__, "repeated-defects")
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="each with a val split")
    parser.add_argument("--photos", type=int, default=80, help="at most, of each")
    arguments = parser.parse_args()
    rows = [
        measure(data, kind, arguments.out / f"{data.name}-{kind}", arguments.photos)
        for data in arguments.data
        for kind in ("photos", "video")
    ]
    report(arguments.out, rows, "The time is that of the whole job but for the network.")


if __name__ == "__main__":
    main()
