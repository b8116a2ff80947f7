"""Our train step and inference against the same network in PyTorch, on the GPU if there is one.

Our step is whole: augmentation, assignment, loss, clipping, update and weight averaging. PyTorch's has a stand-in loss
and an update. Inference is the network alone on both sides. PyTorch runs at its fastest precision and memory layout.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.peers.timing import seconds_per_call
from benchmarks.reporting import new_parser, report
from benchmarks.run_peer import interpreter, run_peer
from tfdefect.config import Config, preset
from tfdefect.datasets import load_dataset
from tfdefect.datasets.demo import write_demo_scenes
from tfdefect.records import Dataset
from tfdefect.startup import claim_process, start_tensorflow
from tfdefect.training.resolve import describe_model, resolve_config

Job = tuple[str, int]  # "train" or "inference", and the batch size


def parse_arguments() -> argparse.Namespace:
    parser = new_parser(__doc__, "steps")
    add = parser.add_argument
    add("networks", nargs="+", choices=("cstd", "ssd"))
    add("--train", type=int, nargs="*", default=[16], metavar="BATCH")
    add("--inference", type=int, nargs="*", default=[1, 16], metavar="BATCH")
    add("--size", type=int, nargs=2, default=[640, 640], metavar=("HEIGHT", "WIDTH"), help="of cstd's input")
    add("--precisions", nargs="+", help="for PyTorch to choose from (default: ours, and on a CPU float32 too)")
    add("--compile", nargs="?", const="default", metavar="MODE", help="also time torch.compile")
    add("--seconds", type=float, default=3.0, help="of timing for each figure")
    return parser.parse_args()


def our_work(config: Config, dataset: Dataset, job: Job) -> tuple[Callable[[], Any], int]:
    """A call that does the job once on a batch that is on the device, and the network's parameter count."""
    import tensorflow as tf

    from tfdefect.detectors import build_detector
    from tfdefect.models.folding import fold_batch_norms
    from tfdefect.models.keras_utils import precision_scope
    from tfdefect.ops.xla import compile_function
    from tfdefect.pipeline.loader import training_batches
    from tfdefect.pipeline.views import Views
    from tfdefect.studies.cost import count_parameters
    from tfdefect.training.distributed.devices import choose_devices
    from tfdefect.training.schedule import Schedule
    from tfdefect.training.trainer import build_step

    work, size = job
    config, photos = config.with_settings({"train.batch_size": size}), dataset.splits["train"]
    devices = choose_devices(config)
    if devices.strategy.num_replicas_in_sync > 1:
        raise SystemExit("PyTorch is timed on one GPU. Choose it with CUDA_VISIBLE_DEVICES.")
    batch = tf.nest.map_structure(tf.identity, next(iter(training_batches(Views(photos, config), size, seed=0))))
    if work == "train":
        step = build_step(config, describe_model(config, dataset), devices)
        settings = Schedule(config, len(photos)).at(0)
        return lambda: step(batch, settings), count_parameters(step.detector.network)
    with precision_scope(devices.precision):
        network = build_detector(config, len(dataset.classes)).network
        folded = fold_batch_norms(network)
    images = tf.cast(batch.images, tf.float32)
    forward = compile_function(folded, devices.xla)
    return lambda: forward(images), count_parameters(network)


def compare(name: str, dataset: Dataset, arguments: argparse.Namespace) -> Iterator[dict[str, object]]:
    import tensorflow as tf

    from tfdefect.training.distributed.devices import choose_devices

    size = {"model.size": arguments.size} if name == "cstd" else {}
    config = resolve_config(preset(name).with_settings({"model.pretrained": False, **size}), dataset)
    devices = choose_devices(config)
    on_gpu = devices.kind == "GPU"
    precisions = arguments.precisions or sorted({devices.precision, *["float32"] * (not on_gpu)})
    shared = [name, "--size", *arguments.size, "--classes", len(dataset.classes), "--seconds", arguments.seconds]
    shared += [
        "--device",
        "cuda" if on_gpu else "cpu",
        "--train",
        *arguments.train,
        "--inference",
        *arguments.inference,
    ]
    modes = {"eager": ["--layout", "channels_last", "channels_first"]}
    modes |= {"compiled": ["--compile", arguments.compile]} if arguments.compile else {}
    # PyTorch goes first, because TensorFlow does not give a GPU's memory back.
    peers = {
        mode: [run_peer("torch_step.py", *shared, *options, "--precision", precision) for precision in precisions]
        for mode, options in modes.items()
    }
    peak = max(peer["peak_flops_per_second"] for peer in peers["eager"])

    for index, result in enumerate(peers["eager"][0]["results"]):
        job = result["work"], result["batch"]
        work, parameters = our_work(config, dataset, job)
        assert parameters == peers["eager"][0]["parameters"], "torch_networks.py no longer matches our network"
        start = time.perf_counter()
        work()
        tf.test.experimental.sync_devices()
        first_call = time.perf_counter() - start
        ours = job[1] / seconds_per_call(work, arguments.seconds, tf.test.experimental.sync_devices)
        row: dict[str, object] = {"work": f"{name} {job[0]}, batch {job[1]}", "ours, images/s": ours}
        for mode, runs in peers.items():
            theirs, precision = max((run["results"][index]["images_per_second"], run["precision"]) for run in runs)
            row |= {f"PyTorch {mode}": theirs, f"ratio to {mode}": ours / theirs, f"{mode} in": precision}
        yield row | {
            "ours on": str(devices),
            "our first call, s": first_call,
            "GFLOPs an image": result["flops_per_image"] / 1e9,
            "our TFLOP/s": ours * result["flops_per_image"] / 1e12,
            "peak TFLOP/s": peak / 1e12,
        }


def main() -> None:
    arguments = parse_arguments()
    interpreter("torch_step.py")
    claim_process()  # as train.py does
    start_tensorflow()
    from tfdefect.studies.cost import describe_hardware

    with tempfile.TemporaryDirectory() as folder:
        dataset = load_dataset(write_demo_scenes(folder, train=16, val=0, test=0))
        rows = [row for name in arguments.networks for row in compare(name, dataset, arguments)]
    report(arguments.out, rows, f"Computed on {describe_hardware()}. The peak is that of one large matrix product.")


if __name__ == "__main__":
    main()
