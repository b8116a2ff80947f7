"""The options that say how a data set is laid out, for every command that reads labels."""

import argparse
from typing import Any

_NAMES = "format", "photos", "labels", "classes", "exif"


def add_layout_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for a layout that is not recognised (paths start at the data set)").add_argument
    add("--format", metavar="NAME", help="the label format, such as coco or voc, where two fit")
    add("--photos", metavar="DIR", help="the folder of the photos")
    add("--labels", metavar="PATH", help="the folder or file of the labels")
    add("--classes", metavar="FILE", help="YOLO's class names, one a line")
    add("--exif", choices=("applied", "ignored"), help="what the labelling tool did with the photos' EXIF rotation")


def pop_layout(options: dict[str, Any]) -> dict[str, Any]:
    """Take these options out of the parsed ones, and return those that were given."""
    return {name: value for name in _NAMES if (value := options.pop(name)) is not None}
