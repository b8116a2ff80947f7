"""`tfdefect study`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from tfdefect.api.study import plan_study
from tfdefect.cli.train import setting
from tfdefect.errors import UserError
from tfdefect.studies.definition import builtin_studies, read_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", nargs="?", metavar="STUDY", help="a YAML file, or a built-in study's name (default: list those)")
    add("--data", action="append", default=[], metavar="PATH", help="labelled photos; repeat to merge")
    add("--out", metavar="DIR", help="the study's folder; one begun is continued (default: runs/study-NAME)")
    add("--seeds", type=int, nargs="+", metavar="SEED", help="train each variant once for each, e.g. 0 1 2")
    add("--folds", type=int, metavar="K", help="cross-validate; 0 uses the data's own split")
    add("--split", choices=("val", "test"), help="the split to score (default: val)")
    add("--epochs", type=int, metavar="N", help="of every run")
    repeatable: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--set", type=setting, metavar="KEY=VALUE", help="for every variant that does not set it itself", **repeatable)
    add("--only", metavar="VARIANT", help="leave the other variants out", **repeatable)
    add(
        "--results",
        type=_named_file,
        metavar="NAME=FILE",
        help="another detector's COCO results, as a row",
        **repeatable,
    )
    add("--pretraining-data", action="append", default=[], metavar="PATH", help="for studies that transfer")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--plan", action="store_true", help="only list the runs")
    add_exclusive("--report", action="store_true", help="only report on the runs that have finished")


def _named_file(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if not file:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=FILE")
    return name, Path(file)


def run(arguments: argparse.Namespace) -> int:
    if arguments.study is None:
        for name in builtin_studies():
            print(f"{name:16}{read_study(name).title}")
        return 0
    options = {name: getattr(arguments, name) for name in ("seeds", "folds", "split", "epochs", "only")}
    options |= {"settings": dict(arguments.set), "results": dict(arguments.results)}
    planned = plan_study(
        arguments.study, arguments.data, arguments.out, pretraining_data=arguments.pretraining_data, **options
    )
    if arguments.plan:
        for trial in planned.trials:
            state = "finished" if trial.finished else "begun" if trial.run.record.exists() else "to do"
            print(f"{state:10}{trial}: {trial.config.train.epochs} epochs of {trial.config.preset} in {trial.run.path}")
        return 0
    if not arguments.data:
        raise UserError("A study needs labelled photos. Give them with --data.")
    result = planned.run(train=not arguments.report)
    from tfdefect.studies.tables import display_tables, table_notes
    from tfdefect.tables import text_table

    tables = (text_table(table, "simple") for table in display_tables(result.comparison).values())
    print(*tables, "\n".join(table_notes(result.comparison)), f"Report: {result.path / 'report.html'}", sep="\n\n")
    for trial in result.failed:
        print(f"error: {trial} failed; its message is above. The same command tries it again.", file=sys.stderr)
    return 1 if result.failed else 0
