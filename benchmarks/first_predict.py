"""The wait for one photo's result: with an empty cache against bare TensorFlow, and later against an export."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.batch_of_one import export_all
from benchmarks.cold_start import OUT, wall_seconds
from benchmarks.processes import in_new_process
from benchmarks.reporting import new_parser, report
from tfdefect.api.fastest import FASTEST_FIRST
from tfdefect.inference.runtimes import SAVED_MODEL

BARE = "import sys, tensorflow as tf; tf.saved_model.load(sys.argv[1])"


def measure(model: str, photo: str, repeats: int, folder: Path) -> dict[str, object]:
    exports = in_new_process({}, export_all, model, folder)
    fastest = next((format.name for format in FASTEST_FIRST if format.installed), SAVED_MODEL)
    os.environ["TFDEFECT_CACHE"] = str(cache := folder / "cache")

    def predict(path: object) -> float | None:
        return wall_seconds("predict", ["-m", "tfdefect", "predict", str(path), photo, "--out", OUT])

    rounds = []
    for _ in range(repeats):  # in turns, so that the machine's drift falls on all alike
        shutil.rmtree(cache, ignore_errors=True)
        bare = wall_seconds("bare TensorFlow", ["-c", BARE, str(exports[SAVED_MODEL])])
        rounds.append((bare, predict(model), predict(model), predict(exports[fastest])))
    bare, first, later, export = map(statistics.median, zip(*rounds, strict=True))
    return {
        "model": model,
        "import and load, s": bare,
        "first predict, s": first,
        "ratio": first / bare,
        "its export, s": export,
        "later predict, s": later,
        "ratio to the export": later / export,
    }


def main() -> None:
    parser = new_parser(__doc__, "first-predict")
    parser.add_argument("models", nargs="+", metavar="MODEL", help="run folders, or starter")
    parser.add_argument("--photo", required=True)
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    arguments = parser.parse_args()
    rows = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(model, arguments.photo, arguments.repeats, Path(folder)))
    report(arguments.out, rows, "The aims are ratios of at most 2 and 1.2.")


if __name__ == "__main__":
    main()
