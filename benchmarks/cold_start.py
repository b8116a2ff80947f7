"""Wall time of every command and Python entry point, each in a new process."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.reporting import new_parser, report
from tfdefect.cli.main import COMMANDS
from tfdefect.datasets import load_dataset, select_split

OUT = "{out}"  # stands for a path that does not exist yet
REFUSED = "refuse a bad setting"


def entry_points(run: str, data: str) -> dict[str, list[str]]:
    photos = [str(photo.path) for photo in select_split(load_dataset(data))[1]]
    commands = {f"{name} --help": [name, "--help"] for name in COMMANDS}
    commands |= {
        REFUSED: ["train", "--set", "train.rat=1"],
        "study --plan": ["study", "cstd-folds", "--plan"],
        "data check": ["data", "check", data, "--out", OUT],
        "data convert": ["data", "convert", data, "--to", "coco", "--out", OUT],
        "predict 1 photo": ["predict", run, photos[0], "--out", OUT],
        f"predict {len(photos)} photos": ["predict", run, *photos, "--out", OUT],
        f"evaluate {len(photos)} photos": ["evaluate", run, "--data", data, "--out", OUT],
        "train the demo": ["train", "--out", OUT],
        "train cstd-lite for 1 epoch": ["train", "--data", data, "--model=cstd-lite", "--epochs=1", "--out", OUT],
    }
    for kind, suffix in {"savedmodel": "", "onnx": ".onnx", "openvino": "", "litert": ".tflite"}.items():
        commands[f"export {kind}"] = ["export", run, "--format", kind, "--out", OUT + suffix]
    scripts = {
        "import tfdefect": "",
        "tfdefect.load_dataset": f"tfdefect.load_dataset({data!r})",
        "tfdefect.load": f"tfdefect.load({run!r})",
        "tfdefect.load and predict": f"list(tfdefect.load({run!r}).predict([{photos[0]!r}]))",
    }
    return {name: ["-m", "tfdefect", *words] for name, words in commands.items()} | {
        name: ["-c", f"import tfdefect; {script}"] for name, script in scripts.items()
    }


def wall_seconds(name: str, words: list[str]) -> float | None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *(word.replace(OUT, str(Path(folder, "out"))) for word in words)]
        start = time.perf_counter()
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
    if result.returncode != (2 if name == REFUSED else 0):
        print(f"{name} failed: {result.stderr[-600:]}", file=sys.stderr)
        return None
    return seconds


def main() -> None:
    parser = new_parser(__doc__, "cold-start")
    add = parser.add_argument
    add("run", metavar="RUN", help="a finished run")
    add("--data", required=True, help="with that run's classes")
    add("--repeats", type=int, default=3, help="the median is shown")
    add("--only", nargs="+", default=[""], metavar="WORD", help="time only what has one of these in its name")
    arguments = parser.parse_args()
    rows = []
    for name, words in entry_points(arguments.run, arguments.data).items():
        if any(word in name for word in arguments.only):
            times = [wall_seconds(name, words) for _ in range(arguments.repeats)]
            median = None if None in times else statistics.median(times)
            rows.append({"work": name, "seconds": median, "the first time": times[0]})
    report(arguments.out, rows, "A dash is a failure. Later repeats find our caches and the system's filled.")
    sys.exit(any(row["seconds"] is None for row in rows))


if __name__ == "__main__":
    main()
