"""Trains one recipe, and scores its last weights on whole validation photos. It is `train.py` without the rest.

Each run adds a line to `runs.jsonl` in --out, and the table gives the mean of each recipe's runs there.
"""

import json
import time
from collections import defaultdict

import numpy as np

import tfdefect
from benchmarks.reporting import new_parser, report
from tfdefect.cli.train import setting
from tfdefect.config import Config
from tfdefect.evaluation import score
from tfdefect.records import Dataset
from tfdefect.startup import claim_process, start_tensorflow
from tfdefect.training.resolve import describe_model, resolve_config


def train_and_score(config: Config, dataset: Dataset) -> dict[str, float]:
    claim_process()
    start_tensorflow()
    from tfdefect.detectors import build_detector
    from tfdefect.pipeline.loader import training_batches
    from tfdefect.pipeline.views import Views
    from tfdefect.training.distributed.devices import choose_devices
    from tfdefect.training.schedule import Schedule
    from tfdefect.training.trainer import build_step
    from tfdefect.training.validation import Validator

    config = resolve_config(config, dataset)
    metadata, photos = describe_model(config, dataset), dataset.splits["train"]
    step, schedule = build_step(config, metadata, choose_devices(config)), Schedule(config, len(photos))
    batches = training_batches(Views(photos, config, metadata.zoom), config.train.batch_size, config.train.seed)
    for number, batch in zip(range(schedule.steps), batches, strict=False):
        step(batch, schedule.at(number), schedule.frozen(number))
        if number == 0:  # tracing is over
            began = time.process_time()
    figures = {"ms a step": 1000 * (time.process_time() - began) / max(1, schedule.steps - 1)}
    detector = build_detector(config, len(dataset.classes), step.averaged, metadata)
    held_out, predictor = dataset.splits["val"], Validator(detector, step.photos_per_pass, step.xla).predictor
    found = list(predictor.detect((tfdefect.read_photo(photo.path) for photo in held_out), "off"))
    metrics = score(held_out, found, dataset.classes).metrics
    by_class = {f"AP {name}": 100 * (row["ap"] or 0) for name, row in metrics["classes"].items()}
    return {"mAP50": 100 * metrics["map50"], "AP50-95": 100 * metrics["coco"]["AP"], **by_class, **figures}


def main() -> None:
    parser = new_parser(__doc__, "recipes")
    add = parser.add_argument
    add("name", help="of the recipe")
    add("--data", required=True, help="with train and val splits")
    add("--model", default="cstd-lite")
    add("--set", type=setting, nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    config = tfdefect.preset(arguments.model).with_settings(dict(arguments.set))
    figures = train_and_score(config, tfdefect.load_dataset(arguments.data))
    arguments.out.mkdir(parents=True, exist_ok=True)
    run = {"data": arguments.data, "recipe": arguments.name, "seed": config.train.seed, "figures": figures}
    with (log := arguments.out / "runs.jsonl").open("a") as file:
        print(json.dumps(run), file=file)

    runs = defaultdict(list)
    for run in map(json.loads, log.read_text().splitlines()):
        runs[run["data"], run["recipe"]].append(run["figures"])
    rows = [
        {"data": data, "recipe": recipe, "runs": len(each)}
        | {name: np.mean([one[name] for one in each]) for name in ("mAP50", "AP50-95", "ms a step")}
        for (data, recipe), each in sorted(runs.items())
    ]
    report(arguments.out, rows)


if __name__ == "__main__":
    main()
