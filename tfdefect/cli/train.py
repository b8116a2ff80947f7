"""`train.py` and `tfdefect train`."""

import argparse
from typing import Any

import yaml

from tfdefect.api.train import train
from tfdefect.cli.layout_options import add_layout_options, pop_layout
from tfdefect.config import PRESETS
from tfdefect.storage.cache_paths import with_urls
from tfdefect.training.distributed.tf_config import read_worker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", action="append", metavar="PATH", help="labelled photos; repeat to merge (default: synthetic scenes)")
    add("--model", metavar="PRESET", help=f"{', '.join(PRESETS)} (default: the best fit for this machine)")
    add("--out", metavar="RUN", help="the run folder (default: runs/PRESET)")
    add("--backbone", metavar="FILE", help="your own Keras model, as a .keras file, in place of the preset's backbone")
    add("--epochs", type=int, metavar="N", help="instead of the preset's")
    add("--config", metavar="FILE", help="YAML settings, such as another run's config.yaml")
    add("--set", type=setting, nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="e.g. train.rate=1e-3")
    add("--resume", action="store_true", help="continue the run in --out")
    add_layout_options(parser)


def setting(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    if not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        return key.strip(), value


def run(arguments: argparse.Namespace) -> int:
    options = dict(vars(arguments))
    layout = {f"data.{name}": value for name, value in pop_layout(options).items()}
    result = train(settings=dict(options.pop("set")) | layout, **options)
    if not read_worker().is_chief:
        print("Finished. The chief has written the run folder.")
        return 0
    print(result.evaluation)
    print(with_urls(f"\nReport:     {result.path / 'report.html'}\nSavedModel: {result.saved_model}"))
    return 0
