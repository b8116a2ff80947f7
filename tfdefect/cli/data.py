"""`tfdefect data check` and `tfdefect data convert`. Neither loads TensorFlow."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from tfdefect.presets import PRESETS, preset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    check = actions.add_parser("check", help="Count, draw and check a data set. Exits with 1 if it has errors.")
    convert = actions.add_parser("convert", help="Write a data set, photos included, in another label format.")
    for action in (check, convert):
        action.add_argument("paths", nargs="+", metavar="PATH", help="a folder or a label file; several are merged")
        action.add_argument("--format", help="the label format, such as coco or voc; needed only where two fit")

    add = check.add_argument
    add(
        "--model", default="cstd-lite", metavar="PRESET", help=f"whose input and anchors to check: {', '.join(PRESETS)}"
    )
    add("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="the input size, instead of the preset's")
    add("--out", type=Path, default=Path("runs/data-check"), metavar="DIR", help="for data.html (default: %(default)s)")

    add = convert.add_argument
    add("--to", required=True, choices=("coco", "yolo", "voc"))
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add(
        "--wrong-size",
        choices=("keep", "scale"),
        help="where a label states another size than its photo has: keep the boxes, or scale them to the photo",
    )


def run(arguments: argparse.Namespace) -> int:
    return _check(arguments) if arguments.action == "check" else _convert(arguments)


def _check(arguments: argparse.Namespace) -> int:
    config = preset(arguments.model).with_settings({"model.size": arguments.size} if arguments.size else {})

    from tfdefect.datasets.checks import check_dataset
    from tfdefect.datasets.statistics import check_fit, class_table, measure_fit, split_table, target_labels
    from tfdefect.reports.data_page import write_data_page
    from tfdefect.training.fitting import fit_to_data

    dataset, problems = check_dataset(arguments.paths, arguments.format)
    training = dataset.splits.get("train") or sum(dataset.splits.values(), ())
    fit = None
    if len(target_labels(training)):
        fit = measure_fit(training, fit_to_data(config, replace(dataset, splits={"train": training})))
        problems += check_fit(fit, dataset.classes)
    if dataset.splits:
        _print_table(split_table(dataset))
        _print_table(class_table(dataset, fit))
    if fit:
        print(f"Sizes are those of the training boxes, for {fit.view}.\n")
    for heading, errors in (("Warnings", False), ("Errors", True)):
        summary = problems.summary(errors=errors)
        print(f"{heading}\n{summary}\n" if summary else f"No {heading.lower()}.")
    title = f"Data check: {', '.join(arguments.paths)}"
    print(f"Page: {write_data_page(arguments.out / 'data.html', title, dataset, problems, fit)}")
    return int(problems.has_errors)


def _convert(arguments: argparse.Namespace) -> int:
    from tfdefect.datasets.convert import convert_dataset
    from tfdefect.datasets.statistics import split_table

    dataset = convert_dataset(
        arguments.paths, arguments.to, arguments.out, format=arguments.format, wrong_size=arguments.wrong_size
    )
    _print_table(split_table(dataset))
    print(f"Written as {arguments.to} to {arguments.out}")
    return 0


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    print()
