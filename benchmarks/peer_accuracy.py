"""A trained YOLO at its best: one view, test-time augmentation, larger inputs and SAHI, all scored by our scorer.

Our models, if any are named, are scored on the same validation photos: with their own views, and with one.
"""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.our_models import open_on_cpu, require_classes
from benchmarks.reporting import in_percent, new_parser, report
from benchmarks.run_peer import run_peer
from tfdefect.datasets import load_dataset, select_split
from tfdefect.evaluation import quick_score
from tfdefect.evaluation.results_file import read_results
from tfdefect.media.photos import read_photo
from tfdefect.records import Detections


def main() -> None:
    parser = new_parser(__doc__, "peer-accuracy")
    add = parser.add_argument
    add("models", type=Path, nargs="*", metavar="MODEL", help="our run folders or exports")
    add("--data", type=Path, required=True)
    add("--peers", nargs="+", required=True, metavar="NAME=WEIGHTS", help="trained on the same data")
    add("--side", type=int, default=640, help="the long side of the input that the peers trained with")
    add("--photos", type=int, help="use only this many")
    arguments = parser.parse_args()
    dataset, rows = load_dataset(arguments.data), []
    photos = select_split(dataset)[1][: arguments.photos]

    def add_row(model: str, way: str, found: Sequence[Detections], seconds: float) -> None:
        figures = in_percent(quick_score(photos, found, dataset.classes))
        rows.append({"model": model, "views": way, **figures, "ms": 1000 * seconds})

    for name, _, weights in (peer.partition("=") for peer in arguments.peers):
        (folder := arguments.out / name).mkdir(parents=True, exist_ok=True)
        (folder / "photos.json").write_text(json.dumps([str(photo.path) for photo in photos]))
        for one in run_peer("yolo_views.py", weights, folder / "photos.json", folder, arguments.side):
            found = read_results(Path(one["results"]), photos, dataset.classes, None).detections
            add_row(name, one["way"], found, one["seconds"])
    for name, predictor in open_on_cpu(arguments.models):
        require_classes(name, predictor, dataset.classes, arguments.data)
        for way, tiles in (("its own", "auto"), ("one view", "off")):
            began = time.perf_counter()
            found = list(predictor.detect((read_photo(photo.path) for photo in photos), tiles))
            add_row(name, way, found, (time.perf_counter() - began) / len(photos))
    report(arguments.out, rows, f"{len(photos)} photos. Times are of one pass, and only show what each way costs.")


if __name__ == "__main__":
    main()
