"""`tfdefect merge`."""

import argparse

from tfdefect.cli.predict import conclude


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shards", nargs="+", metavar="SHARD", help="the --out of each predict --shard")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the whole job")


def run(arguments: argparse.Namespace) -> int:
    from tfdefect.flight.merging import merge_shards

    return conclude(merge_shards(arguments.shards, arguments.out), arguments.out)
