"""`tfdefect merge`."""

import argparse
from pathlib import Path

from tfdefect.cli.predict import conclude


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shards", nargs="+", type=Path, metavar="SHARD", help="the --out of each predict --shard")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the whole job")


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.flight.running import merge_shards

    return conclude(merge_shards(arguments.shards, arguments.out), arguments.out)
