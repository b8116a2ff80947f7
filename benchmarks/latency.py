"""From file to boxes on the CPU, one photo at a time: our models against Ultralytics', as installed and exported.

All see the validation photos at the input size of our first model, and our scorer scores them. The peers are timed at
their usual threshold of 0.25, and we down to our score floor, which is more work.
"""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.our_models import open_on_cpu, require_classes
from benchmarks.peers.timing import seconds_per_call
from benchmarks.reporting import in_percent, new_parser, report
from benchmarks.run_peer import interpreter, run_peer
from tfdefect.api.convert import convert_dataset
from tfdefect.datasets import load_dataset, select_split
from tfdefect.evaluation import quick_score
from tfdefect.evaluation.results_file import read_results
from tfdefect.inference.predictor import Predictor
from tfdefect.media.photos import read_photo
from tfdefect.records import Detections, Photo
from tfdefect.studies.plots import latency_plot
from tfdefect.studies.rows import ComparisonRow, RunResult


def detect_files(predictor: Predictor, photos: Sequence[Photo]) -> list[Detections]:
    return [next(predictor.detect([read_photo(photo.path)], tiles="off")) for photo in photos]


def main() -> None:
    parser = new_parser(__doc__, "latency")
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="our run folders or exports")
    add("--data", type=Path, required=True)
    add("--peers", nargs="+", default=[], metavar="NAME=WEIGHTS", help="trained on the same data")
    add("--formats", nargs="*", default=["onnx", "openvino", "openvino-int8"], help="the peers' exports")
    add("--photos", type=int, help="use only this many")
    add("--seconds", type=float, default=5.0, help="of timing for each figure, or six passes if those take longer")
    arguments = parser.parse_args()
    if arguments.peers:
        interpreter("yolo_latency.py")
    dataset = load_dataset(arguments.data)
    photos = select_split(dataset)[1][: arguments.photos]
    rows: list[ComparisonRow] = []

    def add_row(name: str, found: Sequence[Detections], seconds: float) -> None:
        figures = in_percent(quick_score(photos, found, dataset.classes))
        rows.append(ComparisonRow(name, [RunResult(name, figures)], cost={"ms": 1000 * seconds}))

    size = None
    for name, predictor in open_on_cpu(arguments.models):
        require_classes(name, predictor, dataset.classes, arguments.data)
        size, found = size or predictor.metadata.size, detect_files(predictor, photos)
        seconds = seconds_per_call(lambda model=predictor: detect_files(model, photos), arguments.seconds)
        add_row(name, found, seconds / len(photos))

    ours, peer_ms = len(rows), {}  # the milliseconds to beat
    for name, _, weights in (peer.partition("=") for peer in arguments.peers):
        folder = arguments.out / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "photos.json").write_text(json.dumps([str(photo.path) for photo in photos]))
        with tempfile.TemporaryDirectory() as converted:
            convert_dataset(arguments.data, "yolo", Path(converted))
            options = (folder, *size, arguments.seconds, Path(converted, "data.yaml"), *arguments.formats)
            measured = run_peer("yolo_latency.py", weights, folder / "photos.json", *options)
        for one in measured:
            found = read_results(Path(one["results"]), photos, dataset.classes, None).detections
            add_row(f"{name}, {one['runtime']}", found, one["seconds"])
        peer_ms[f"ratio to {name} as installed"] = 1000 * next(one["seconds"] for one in measured if one["installed"])
        peer_ms[f"ratio to {name} at its fastest"] = 1000 * min(one["seconds"] for one in measured)

    table = [
        {"model": row.name, **row.runs[0].metrics, **row.cost}
        | {name: ms / row.cost["ms"] for name, ms in peer_ms.items() if index < ours}
        for index, row in enumerate(rows)
    ]
    report(arguments.out, table, f"{len(photos)} photos; input {size[0]} high and {size[1]} wide.")
    latency_plot(rows).savefig(arguments.out / "accuracy-latency.png", dpi=150)


if __name__ == "__main__":
    main()
