"""`tfdefect predict`."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from tfdefect.cli.prediction_options import add_prediction_options
from tfdefect.output_folder import DEFECTS_CSV, DETECTIONS_CSV, PHOTOS_CSV, REPORT

if TYPE_CHECKING:
    from tfdefect.flight.inspection import Inspection

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit code is 0 if every photo was examined, 1 if some were not, and 2 if the job failed."
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, an export or a saved detector")
    add("photos", nargs="+", metavar="PHOTOS", help="photos, videos, folders (with their subfolders) or quoted globs")
    add("--out", type=Path, required=True, metavar="DIR", help="the output folder; an interrupted job there continues")
    add_prediction_options(parser)
    add("--annotate", action="store_true", help="also write copies of the photos and videos with their boxes")
    add("--every", type=int, default=1, metavar="N", help="examine one video frame in N (default: all)")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="take the I-th of N shares of the files, from 1")


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form 2/8")
    return int(index), int(count)


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.api.predict import load
    from tfdefect.flight.running import check_options

    check_options(arguments.tiles, arguments.every, arguments.shard)  # before the wait for the model
    predictor = load(arguments.model, fastest=True)
    log.info("Running %s in %s.", predictor.metadata.preset, predictor.runtime.name)
    options = {name: getattr(arguments, name) for name in ("threshold", "tiles", "every", "annotate", "shard")}
    return conclude(predictor.predict(arguments.photos, arguments.out, **options), arguments.out)


def conclude(inspection: Inspection, out: Path) -> int:
    """Print the outcome, and return its exit code."""
    tables = ", ".join(str(out / name) for name in (DEFECTS_CSV, PHOTOS_CSV, DETECTIONS_CSV))
    print(f"{inspection}\n\nReport: {out / REPORT}\nTables: {tables}")
    return 1 if inspection.unexamined else 0
