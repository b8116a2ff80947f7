"""Where a model's AP goes: what mending each kind of error would give, and its recall by object size.

Each mend uses the labels, so it is a ceiling, not a method (after TIDE: Bolya et al. 2020).
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pycocotools import mask

from benchmarks.our_models import require_classes
from benchmarks.reporting import in_percent, new_parser, report
from tfdefect.api.predict import load
from tfdefect.datasets import load_dataset, select_split
from tfdefect.evaluation import quick_score
from tfdefect.evaluation.matching import to_xywh
from tfdefect.media.photos import read_photo
from tfdefect.records import Detections, Photo

TOUCHES, MATCHES = 0.1, 0.5  # IoU
SIDES = (0, 12, 20, 32, 96, np.inf)  # pixels


def overlaps(found: Detections, photo: Photo) -> tuple[np.ndarray, np.ndarray]:
    """[D,M] IoU with the photo's objects of the same class, and with those of other classes."""
    objects = photo.annotations
    pairs = mask.iou(to_xywh(found.boxes), to_xywh(objects.boxes), [0] * len(objects))
    pairs, alike = np.reshape(pairs, (len(found), len(objects))), found.labels[:, None] == objects.labels
    return pairs * alike, pairs * ~alike


def mends(found: Detections, photo: Photo) -> dict[str, Detections]:
    same, other = overlaps(found, photo)
    own, foreign = same.max(axis=1, initial=0), other.max(axis=1, initial=0)
    on_object = np.flatnonzero(own >= TOUCHES)
    nearest = same[on_object].argmax(axis=1) if len(on_object) else on_object
    objects, best = np.unique(nearest, return_index=True)  # detections come best first
    snapped, extra = found.boxes.copy(), np.isin(np.arange(len(found)), np.delete(on_object, best))
    snapped[on_object[best]] = photo.annotations.boxes[objects]
    return {
        "none": found,
        "each object's best box made exact, its others dropped": replace(found, boxes=snapped)[~extra],
        "boxes of the wrong class dropped": found[(own >= TOUCHES) | (foreign < MATCHES)],
        "boxes on no object of their class or another dropped": found[(own >= TOUCHES) | (foreign >= MATCHES)],
    }


def main() -> None:
    parser = new_parser(__doc__, "error-analysis")
    parser.add_argument("model", type=Path, metavar="MODEL", help="a run folder or an export")
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    dataset, predictor = load_dataset(arguments.data), load(arguments.model)
    require_classes(str(arguments.model), predictor, dataset.classes, arguments.data)
    photos = select_split(dataset)[1]
    detections = list(predictor.detect(read_photo(photo.path) for photo in photos))

    rows, mended = [], list(map(mends, detections, photos, strict=True))
    for name in mended[0]:
        scores = quick_score(photos, [each[name] for each in mended], dataset.classes)
        rows.append({"mend": name, **in_percent(scores)})
    report(arguments.out / "mends", rows)

    boxes = np.concatenate([photo.annotations.boxes for photo in photos])
    band = np.digitize(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)), SIDES) - 1
    confident = (found[found.scores >= 0.05] for found in detections)
    best = np.concatenate([same.max(axis=0, initial=0) for same, _ in map(overlaps, confident, photos, strict=True)])
    rows = [
        {
            "side, px": f"{SIDES[index]} to {SIDES[index + 1]}",
            "objects": len(reached := best[band == index]),
            "touched, %": 100 * np.mean(reached >= TOUCHES),
            "matched, %": 100 * np.mean(reached >= MATCHES),
            "IoU where matched": np.mean(reached[reached >= MATCHES]),
        }
        for index in np.unique(band)
    ]
    report(arguments.out / "sizes", rows, "By a box of the object's class that scores 0.05 or more.")


if __name__ == "__main__":
    main()
