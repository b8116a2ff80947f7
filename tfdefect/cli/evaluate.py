"""`evaluate.py` and `tfdefect evaluate`."""

import argparse

from tfdefect.cli.layout_options import add_layout_options
from tfdefect.cli.prediction_options import add_prediction_options
from tfdefect.urls import child


def add_arguments(parser: argparse.ArgumentParser) -> None:
    scored = parser.add_mutually_exclusive_group(required=True)
    about = "a run folder, an export or a saved detector; several are compared with the first"
    scored.add_argument("models", nargs="*", default=[], metavar="MODEL", help=about)
    scored.add_argument("--predictions", metavar="RESULTS.json", help="a COCO results file, from any tool")
    add = parser.add_argument
    add("--data", action="append", required=True, metavar="PATH", help="labelled photos (repeatable), or a run")
    add("--split", metavar="NAME", help="default: val, else test, else the only one")
    add("--out", metavar="DIR", help="write metrics.json and report.html here")
    add("--defect", dest="defect_classes", action="append", metavar="CLASS", help="makes a photo defective; repeatable")
    add_prediction_options(parser)
    add_layout_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.api.compare import compare
    from tfdefect.api.evaluate import evaluate

    options = dict(vars(arguments))
    models, predictions = options.pop("models"), options.pop("predictions")
    print(compare(models, **options) if len(models) > 1 else evaluate(*models, predictions=predictions, **options))
    print(f"\nReport: {child(arguments.out, 'report.html')}" if arguments.out else "\nAdd --out DIR for a report.")
    return 0
