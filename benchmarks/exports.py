"""A trained model in every format and precision on the CPU: mAP50 against its source, speed and size.

INT8 is calibrated on the training split, and everything is scored on the validation split. The time is that of the
network on one input, without reading the photo, resizing or NMS.
"""

import itertools
import os
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np

import tfdefect
from benchmarks.peers.timing import seconds_per_call
from benchmarks.reporting import new_parser, report
from tfdefect.inference.runtimes import CONVERTED, SAVED_MODEL
from tfdefect.inference.runtimes.base import Precision
from tfdefect.startup import claim_process


def speed_and_size(path: Path, seconds: float) -> dict[str, float]:
    predictor = tfdefect.load(path)
    runtime = predictor.runtime
    images = np.random.default_rng(0).integers(0, 256, (runtime.batch_size, *predictor.metadata.size, 3), np.uint8)
    runtime.run(images)
    return {
        "ms a photo": 1000 * seconds_per_call(lambda: runtime.run(images), seconds) / len(images),
        "MB": sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) / 1e6,
    }


def main() -> None:
    parser = new_parser(__doc__, "exports")
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("--data", type=Path, required=True)
    add("--formats", nargs="+", choices=CONVERTED, default=list(CONVERTED))
    add("--precisions", nargs="+", choices=get_args(Precision), default=get_args(Precision))
    add("--seconds", type=float, default=3.0, help="of timing for each row")
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    claim_process()  # as the commands do

    source = tfdefect.evaluate(arguments.run, arguments.data).metrics["map50"]

    def row(runtime: str, precision: str, map50: float, path: Path) -> dict[str, object]:
        accuracy = {"mAP50": 100 * map50, "change": 100 * (map50 - source)}
        return {"runtime": runtime, "precision": precision, **accuracy, **speed_and_size(path, arguments.seconds)}

    with tempfile.TemporaryDirectory() as folder:
        saved_model = tfdefect.export(arguments.run, SAVED_MODEL, folder).path
        rows, refusals = [row("TensorFlow", "float32", source, saved_model)], []
    for format, precision in itertools.product(arguments.formats, arguments.precisions):
        with tempfile.TemporaryDirectory() as folder:
            try:
                result = tfdefect.export(
                    arguments.run, format, folder, precision=precision, data=arguments.data, max_drop=100
                )
            except tfdefect.UserError as error:
                refusals.append(f"{format} in {precision}: {error}")
                continue
            rows.append(row(CONVERTED[format].title, precision, result.map50, result.path))
    report(arguments.out, rows, *refusals)


if __name__ == "__main__":
    main()
