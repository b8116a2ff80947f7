"""How soon after launch we reach the best validation mAP50 that each peer reaches in its time.

Both clocks start with the process, so imports, reading the data and compiling count. Our scorer scores every epoch of
every peer, after the peer has ended. A peer's result is kept in --out and used again, until you delete its folder.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.reporting import in_percent, new_parser, report
from benchmarks.run_peer import run_peer
from tfdefect.api.convert import convert_dataset
from tfdefect.datasets import load_dataset
from tfdefect.evaluation import quick_score
from tfdefect.evaluation.results_file import read_results
from tfdefect.run_folder import RunFolder

KERASCV = "kerascv-yolov8"
STARTS = {"yolo11n": "scratch", "yolo26n": "scratch", "yolo11n-mobilenetv4": "ImageNet", KERASCV: "scratch"}

Curve = list[tuple[float, float, float]]  # seconds since launch, mAP50 and AP50-95 in percent


def parse_arguments() -> argparse.Namespace:
    parser = new_parser(__doc__, "time-to-accuracy")
    add = parser.add_argument
    add("--data", type=Path, required=True, help="with train and val splits")
    add("--peers", nargs="+", required=True, help=f"YOLOv5n's .safetensors, a .pt file, or any of {list(STARTS)}")
    add("--minutes", type=float, default=25, help="of training for each peer")
    add("--side", type=int, default=640, help="the long side of the peers' input")
    add("--seed", type=int, default=0)
    add("--model", default="cstd-lite", help="our preset")
    add("--epochs", type=int, nargs="*", default=[20], help="our schedules; each is a run of its own")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for our runs")
    return parser.parse_args()


def peer_curve(name: str, arguments: argparse.Namespace) -> Curve:
    out, data = arguments.out / Path(name).name.replace(".", "-"), arguments.out / "data"
    conditions, kept = [arguments.minutes, arguments.side, arguments.seed], out / "curve.json"
    if kept.is_file() and (earlier := json.loads(kept.read_text()))["conditions"] == conditions:
        print(f"{name}: using the run in {out}", file=sys.stderr)
        return earlier["curve"]
    out.mkdir(exist_ok=True)
    dataset, launch = load_dataset(data), time.time()
    if name == KERASCV:
        epochs = run_peer("kerascv_training.py", data, out, *conditions, *dataset.classes)
    else:
        epochs = run_peer("yolo_training.py", name, data, out, *conditions)
    photos, curve = dataset.splits["val"], []
    for epoch in epochs:
        scores = quick_score(photos, *read_results(Path(epoch["results"]), photos, dataset.classes, None))
        curve.append((epoch["time"] - launch, *in_percent(scores).values()))
    best = max(zip(curve, epochs, strict=True), key=lambda pair: pair[0][1])[1]
    Path(best["results"]).replace(out / "best-results.json")  # a row for `tfdefect study --results`
    for path in out.glob("epoch*.json"):
        path.unlink()
    kept.write_text(json.dumps({"conditions": conditions, "curve": curve}))
    return curve


def our_curve(epochs: int, arguments: argparse.Namespace) -> Curve:
    """Each validation is timed when it appears in the run's history."""
    run = RunFolder(arguments.out / f"{arguments.model}-{epochs}")
    if run.record.exists():
        shutil.rmtree(run.path)
    command = [sys.executable, "-m", "tfdefect", "train", f"--data={arguments.data}", f"--model={arguments.model}"]
    command += [f"--out={run.path}", f"--epochs={epochs}", "--set", f"train.seed={arguments.seed}", *arguments.set]
    seen, launch, running = {}, time.time(), True
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        while running:
            time.sleep(0.2)
            running = process.poll() is None
            for row in run.read_history() if run.history.is_file() else ():
                if row["val_map50"]:
                    point = time.time() - launch, 100 * float(row["val_map50"]), 100 * float(row["val_ap"])
                    seen.setdefault(row["epoch"], point)
    if process.returncode:
        sys.exit(process.returncode)
    return list(seen.values())


def main() -> None:
    arguments = parse_arguments()
    source = arguments.out / "source.txt"
    if not source.is_file():
        if not {"train", "val"} <= load_dataset(arguments.data).splits.keys():
            sys.exit(f"{arguments.data} needs train and val splits, so that all are scored on the same photos.")
        convert_dataset(arguments.data, "yolo", arguments.out / "data")
        source.write_text(str(arguments.data.resolve()))
    if source.read_text() != str(arguments.data.resolve()):
        sys.exit(f"{arguments.out} holds runs on {source.read_text()}. Choose another --out.")
    peers = {Path(name).stem: peer_curve(name, arguments) for name in arguments.peers}
    ours = {f"{arguments.model}, {epochs} epochs": our_curve(epochs, arguments) for epochs in arguments.epochs}

    rows = []
    for name, curve in (peers | ours).items():
        seconds, best, ap = max(curve, key=lambda point: point[1])
        start = STARTS.get(name, "its own weights") if name in peers else "our preset"
        row = {"model": name, "from": start, "best mAP50": best, "its AP50-95": ap, "after s": seconds}
        for schedule, own in ours.items() if name in peers else ():
            reached = next((point[0] for point in own if point[1] >= best), None)
            row |= {f"{schedule}: there after s": reached, f"{schedule}: ratio": reached and seconds / reached}
        rows.append(row)
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="minutes since launch", ylabel="validation mAP50")
    for name, curve in (peers | ours).items():
        axes.plot([point[0] / 60 for point in curve], [point[1] for point in curve], ".-", label=name)
    axes.legend()
    figure.savefig(arguments.out / "curves.png", dpi=150)
    report(arguments.out, rows, f"Seed {arguments.seed}. A dash beside a peer means that we did not reach its best.")


if __name__ == "__main__":
    main()
