"""`tfdefect data`: `check`, `convert`, `from-marks` and `pick`. None loads TensorFlow."""

import argparse
import logging
import shlex

from tfdefect.cli.layout_options import add_layout_options, pop_layout
from tfdefect.config import PRESETS
from tfdefect.storage.cache_paths import with_urls
from tfdefect.urls import child, parse_location

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    check = actions.add_parser("check", help="Count, draw and check a data set. Exits with 1 if it has errors.")
    convert = actions.add_parser("convert", help="Write a data set, photos included, in another label format.")
    for action in (check, convert):
        action.add_argument("paths", nargs="+", metavar="PATH", help="a folder or a label file; several are merged")
        add_layout_options(action)

    add = check.add_argument
    presets = ", ".join(PRESETS)
    add("--model", default="cstd-lite", metavar="PRESET", help=f"whose input and anchors to check: {presets}")
    add("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="the input size, instead of the preset's")
    add("--out", default="runs/data-check", metavar="DIR", help="for data.html (default: %(default)s)")

    add = convert.add_argument
    add("--to", required=True, choices=("coco", "yolo", "voc"))
    add("--out", required=True, metavar="DIR", help="a new or empty folder")
    add(
        "--wrong-size",
        choices=("keep", "scale"),
        help="where a label states another size than its photo has: keep the boxes, or scale them to the photo",
    )

    marks = actions.add_parser("from-marks", help="Turn a flight and the marks saved from its report into a data set.")
    pick = actions.add_parser("pick", help="Copy a flight's photos that are most worth labelling, with pre-labels.")
    for action in (marks, pick):
        action.add_argument("inspection", metavar="INSPECTION", help="the --out of predict")
        action.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
        action.add_argument("--photos", metavar="DIR", help="the flight's folder, if it has moved")
    marks.add_argument("marks", nargs="+", metavar="MARKS.json", help="of two marks, the later one counts")
    pick.add_argument("--count", type=int, default=100, metavar="N", help="(default: %(default)s)")


def run(arguments: argparse.Namespace) -> int:
    log.info("Reading the labels and the photos.")
    return {"check": _check, "convert": _convert, "from-marks": _from_marks, "pick": _pick}[arguments.action](arguments)


def _check(arguments: argparse.Namespace) -> int:
    from tfdefect.api.check import check_data
    from tfdefect.storage.mirror import output_location

    out, paths = parse_location(arguments.out), [*map(parse_location, arguments.paths)]
    check = check_data(paths, model=arguments.model, size=arguments.size, **pop_layout(vars(arguments)))
    with output_location(out) as folder:
        page = check.write_page(folder / "data.html", f"Data check: {', '.join(paths)}")
    print(with_urls(f"{check}\n\nPage: {page}"))
    return int(check.problems.has_errors)


def _convert(arguments: argparse.Namespace) -> int:
    from tfdefect.api.convert import convert_dataset
    from tfdefect.reports.data_tables import split_table
    from tfdefect.tables import text_table

    dataset = convert_dataset(
        arguments.paths, arguments.to, arguments.out, wrong_size=arguments.wrong_size, **pop_layout(vars(arguments))
    )
    print(f"{text_table(split_table(dataset))}\n\nWritten as {arguments.to} to {arguments.out}")
    return 0


def _from_marks(arguments: argparse.Namespace) -> int:
    from tfdefect.flight.labelling.training_data import dataset_from_marks

    written = dataset_from_marks(arguments.inspection, arguments.marks, arguments.out, photos=arguments.photos)
    print(f"{written}\n\nTo train on it too, add: --data {shlex.quote(str(arguments.out))}")
    return 0


def _pick(arguments: argparse.Namespace) -> int:
    from tfdefect.flight.labelling.picking import PICKED_CSV, pick_photos

    picked = pick_photos(arguments.inspection, arguments.out, arguments.count, photos=arguments.photos)
    print(f"Picked {len(picked)} photos and frames: {child(arguments.out, PICKED_CSV)}")
    return 0
