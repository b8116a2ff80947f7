"""The `tfdefect` command. Command modules import heavy libraries only inside `run`, so `--help` answers at once."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from tfdefect.errors import UserError
from tfdefect.startup import claim_process
from tfdefect.storage.cache_paths import with_urls

COMMANDS = {
    "train": "Train a detector, score it and export a SavedModel.",
    "evaluate": "Score a model or a COCO results file on labelled photos, or compare several models.",
    "calibrate": "Choose a model's thresholds again on labelled photos, and store them in it.",
    "predict": "Find defects in photos and videos, and write tables, pre-labels and a report.",
    "merge": "Combine the output folders of the shards of one predict job.",
    "data": "Check or convert a data set, make one from an inspector's marks, or pick photos to label.",
    "study": "Compare variants over seeds or folds: ablations, sweeps and cross-validation.",
    "export": "Convert a trained model for ONNX Runtime, OpenVINO or LiteRT, and check the result.",
}


class _UrlFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_urls(super().format(record))


def main(argv: Sequence[str] | None = None) -> int:
    """Run `tfdefect COMMAND ...` and return its exit code."""
    parser = argparse.ArgumentParser(prog="tfdefect", description="Find small defects in photos of power lines.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    argv = sys.argv[1:] if argv is None else argv
    name = parser.parse_args(argv[:1]).command
    return run_command(name, argv[1:], prog=f"tfdefect {name}")


def run_command(name: str, argv: Sequence[str] | None = None, prog: str | None = None) -> int:
    """Run one command. Its module gives `add_arguments(parser)` and `run(arguments) -> exit code`."""
    command = import_module(f"tfdefect.cli.{name}")
    parser = argparse.ArgumentParser(prog=prog, description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack the letters of a class name
    log, handler = logging.getLogger("tfdefect"), logging.StreamHandler()
    handler.setFormatter(_UrlFormatter())
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    logging.basicConfig(handlers=[logging.NullHandler()])  # or TensorFlow would, and every line would show twice
    claim_process()
    try:
        return command.run(arguments)
    except (UserError, OSError) as error:
        print(f"error: {with_urls(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(with_urls(str(interrupt)) or "Interrupted.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
