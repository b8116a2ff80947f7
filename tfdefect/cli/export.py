"""`tfdefect export`."""

import argparse
from typing import get_args

from tfdefect.inference.runtimes import FORMAT_NAMES
from tfdefect.inference.runtimes.base import Precision
from tfdefect.storage.cache_paths import with_urls


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="RUN", help="a run folder, its SavedModel, or a saved detector")
    add("--format", required=True, choices=FORMAT_NAMES)
    add("--out", required=True, metavar="PATH", help="a new folder, or an .onnx, .xml or .tflite file")
    add("--precision", choices=get_args(Precision), default="float32", help="(default: float32)")
    add(
        "--data",
        action="append",
        default=[],
        metavar="PATH",
        help="labelled photos to score the export on, and to calibrate int8 on (default for int8: the run's own)",
    )
    add("--max-drop", type=float, metavar="POINTS", help="mAP50 that the export may lose (default: 0.3; int8: 1.0)")


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.api.export import export

    result = export(**vars(arguments))
    print(f"Against the source, {result.deviation}.")
    if result.map50 is not None and result.source_map50 is not None:
        print(f"mAP50 is {100 * result.map50:.2f}, and the source's {100 * result.source_map50:.2f}.")
    print(f"Export: {with_urls(str(result.path))}")
    return 0
