"""`tfdefect predict`."""

import argparse
import logging
from typing import TYPE_CHECKING

from tfdefect.cli.prediction_options import add_prediction_options
from tfdefect.errors import UserError
from tfdefect.output_folder import DEFECTS_CSV, DETECTIONS_CSV, PHOTOS_CSV, REPORT
from tfdefect.urls import child, parse_location

if TYPE_CHECKING:
    from tfdefect.flight.inspection import Inspection
    from tfdefect.flight.season.summary import Season

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "MODEL, PHOTOS and DIR may be s3:// or gs:// URLs. "
        "The exit code is 0 if every photo was examined, 1 if some were not, and 2 if the job failed."
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, an export or a saved detector")
    add("photos", nargs="+", metavar="PHOTOS", help="photos, videos, folders, quoted globs or a .txt list of them")
    add("--out", required=True, metavar="DIR", help="the output folder; an interrupted job there continues")
    add_prediction_options(parser)
    add("--annotate", action="store_true", help="also write copies of the photos and videos with their boxes")
    add("--every", type=int, default=1, metavar="N", help="examine one video frame in N (default: all)")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="take the I-th of N shares of the files, from 1")
    add = parser.add_argument_group("for many flights, on a pool of workers").add_argument
    add("--ray", metavar="ADDRESS", help="local, auto, or the HOST:PORT of a Ray cluster's head")
    add("--worker-cpus", type=int, metavar="N", help="for each worker (default: 1, or up to 4 with a GPU)")
    add("--worker-gpus", type=float, metavar="SHARE", help="for each worker, 0 to 1 (default: 1 if there are any)")


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form 2/8")
    return int(index), int(count)


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.api.predict import load
    from tfdefect.flight.running import check_options

    options = {name: getattr(arguments, name) for name in ("threshold", "tiles", "every", "annotate")}
    pool = {name: getattr(arguments, name) for name in ("ray", "worker_cpus", "worker_gpus")}
    # Before the wait for the model.
    out, *photos = map(parse_location, [arguments.out, *arguments.photos])
    check_options(arguments.tiles, arguments.every, arguments.shard)
    if arguments.ray is not None:
        from tfdefect.api.season import predict_season

        if arguments.shard != (1, 1):
            raise UserError("Ray divides the work itself. Leave out --shard.")
        return conclude(predict_season(arguments.model, photos, out, **options, **pool), out)
    if any(value is not None for value in pool.values()):
        raise UserError("--worker-cpus and --worker-gpus need --ray.")
    predictor = load(arguments.model, fastest=True)
    log.info("Running %s in %s.", predictor.metadata.preset, predictor.runtime.name)
    return conclude(predictor.predict(photos, out, shard=arguments.shard, **options), out)


def conclude(inspection: Inspection | Season, out: str) -> int:
    """Print the outcome, and return its exit code."""
    tables = ", ".join(child(out, name) for name in (DEFECTS_CSV, PHOTOS_CSV, DETECTIONS_CSV))
    print(f"{inspection}\n\nReport: {child(out, REPORT)}\nTables: {tables}")
    return 1 if inspection.unexamined else 0
