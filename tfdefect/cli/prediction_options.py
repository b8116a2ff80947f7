"""The arguments that `evaluate` and `predict` share."""

import argparse


def add_prediction_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tiles",
        type=_tiles,
        default="auto",
        metavar="auto|off|closer|SCALE",
        help="auto (default): the model's own views; off: whole photos; SCALE: tiles, 1 at full resolution",
    )
    parser.add_argument("--threshold", type=float, metavar="SCORE", help="for all classes, instead of the model's own")


def _tiles(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
