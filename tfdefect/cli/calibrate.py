"""`tfdefect calibrate`."""

import argparse

from tfdefect.cli.layout_options import add_layout_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, an export or a saved detector; changed in place")
    add("--data", action="append", required=True, metavar="PATH", help="labelled photos (repeatable), or a run")
    add("--split", metavar="NAME", help="default: val, else test, else the only one")
    add("--recall", type=float, metavar="FRACTION", help="choose each threshold for this recall (default: the best F1)")
    add("--max-passed", type=float, metavar="FRACTION", help="of defective photos that may pass (default: 0.05)")
    add("--dry-run", action="store_true", help="show the new thresholds, and store nothing")
    add_layout_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.api.calibrate import calibrate

    print(calibrate(**vars(arguments)))
    print("\nNothing was stored." if arguments.dry_run else f"\nStored in {arguments.model}")
    return 0
