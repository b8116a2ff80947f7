"""`evaluate.py` and `tfdefect evaluate`."""

import argparse
from pathlib import Path

from tfdefect.cli.layout_options import add_layout_options
from tfdefect.cli.prediction_options import add_prediction_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    scored = parser.add_mutually_exclusive_group(required=True)
    scored.add_argument("model", nargs="?", metavar="MODEL", help="a run folder, an export or a saved detector")
    scored.add_argument("--predictions", type=Path, metavar="RESULTS.json", help="a COCO results file, from any tool")
    add = parser.add_argument
    add("--data", action="append", required=True, metavar="PATH", help="labelled photos; repeat to merge")
    add("--split", metavar="NAME", help="default: val, else test, else the only one")
    add("--out", type=Path, metavar="DIR", help="write metrics.json and report.html here")
    add("--defect", dest="defect_classes", action="append", metavar="CLASS", help="makes a photo defective; repeatable")
    add_prediction_options(parser)
    add_layout_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.api.evaluate import evaluate

    print(evaluate(**vars(arguments)))
    print(f"\nReport: {arguments.out / 'report.html'}" if arguments.out else "\nAdd --out DIR for a report.")
    return 0
