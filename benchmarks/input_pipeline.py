"""Images a second from tf.data alone: decoding every photo, and from its cache, as after a run's first epoch."""

from pathlib import Path

from benchmarks.peers.timing import seconds_per_call
from benchmarks.reporting import new_parser, report
from tfdefect.config import preset
from tfdefect.cpu import CORES
from tfdefect.datasets.prepare import prepare_for_training
from tfdefect.startup import start_tensorflow
from tfdefect.training.resolve import resolve_config


def main() -> None:
    parser = new_parser(__doc__, "input-pipeline")
    add = parser.add_argument
    add("models", nargs="+", metavar="PRESET[=RATE]", help="RATE: the images a second that its train step takes")
    add("--data", type=Path, required=True)
    add("--seconds", type=float, default=3.0, help="of timing for each figure")
    arguments = parser.parse_args()
    dataset = prepare_for_training(arguments.data)
    start_tensorflow()
    from tfdefect.pipeline.loader import training_batches
    from tfdefect.pipeline.views import Views

    photos, rows = dataset.splits["train"], []
    for name, _, rate in (model.partition("=") for model in arguments.models):
        fitted = resolve_config(preset(name), dataset)
        for source, settings in {"files": {"machine.cache_megabytes": 0}, "cache": {}}.items():
            config, size = fitted.with_settings(settings), fitted.train.batch_size
            batches = iter(training_batches(Views(photos, config), size, seed=0))
            steps = -(-len(photos) // size)

            def epoch(batches: object = batches, steps: int = steps) -> None:
                for _ in range(steps):
                    next(batches)

            epoch()
            speed = steps * size / seconds_per_call(epoch, arguments.seconds)
            row = {"preset": name, "from": source, "images/s": speed, "images/s a core": speed / CORES}
            needs = {"step, images/s": float(rate), "cores to feed it": float(rate) * CORES / speed} if rate else {}
            rows.append(row | needs)
    report(arguments.out, rows)


if __name__ == "__main__":
    main()
