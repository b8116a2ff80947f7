"""Times our networks in PyTorch, and prints JSON. It needs torch and torchvision, and no tfdefect.

The train step is forward, a stand-in loss, backward and a fused optimiser, on a batch that is already on the device:
it has none of the augmentation, assignment, real loss, clipping and weight averaging that ours has. Inference is the
network alone, with batch norms folded and weights stored in the precision asked for.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
from timing import seconds_per_call
from torch.utils.flop_counter import FlopCounterMode
from torch_networks import NETWORKS, Cbs

LAYOUTS = {"channels_last": torch.channels_last, "channels_first": torch.contiguous_format}
WARM_UP_CALLS = {"cuda": 5, "cpu": 1}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("network", choices=NETWORKS)
    add("--train", type=int, nargs="*", default=[], metavar="BATCH", help="batch sizes to time a train step at")
    add("--inference", type=int, nargs="*", default=[], metavar="BATCH", help="batch sizes to time inference at")
    add("--size", type=int, nargs=2, default=[640, 640], metavar=("HEIGHT", "WIDTH"), help="of cstd's input")
    add("--classes", type=int, default=3)
    add("--device", choices=WARM_UP_CALLS, default="cuda" if torch.cuda.is_available() else "cpu")
    add("--precision", choices=("bfloat16", "float16", "float32"), default="bfloat16")
    add("--layout", choices=LAYOUTS, nargs="+", default=["channels_last"], help="give both to keep the faster")
    add("--compile", nargs="?", const="default", metavar="MODE", help="torch.compile, e.g. with reduce-overhead")
    add("--seconds", type=float, default=3.0, help="of timing for each figure")
    add("--wait-for", type=Path, metavar="FILE", help="after warming up, create FILE.ready and wait for FILE")
    add("--count-only", action="store_true", help="print parameters and FLOPs, and time nothing")
    arguments = parser.parse_args()
    if arguments.network == "ssd":
        arguments.size = [300, 300]
    return arguments


def build_work(arguments: argparse.Namespace, work: str, batch: int, layout: str) -> Callable[[], object]:
    device, dtype = arguments.device, getattr(torch, arguments.precision)
    with torch.device(device):
        network = NETWORKS[arguments.network](arguments.classes)
        images = torch.randn(batch, 3, *arguments.size).contiguous(memory_format=LAYOUTS[layout])
    if work == "inference":
        for block in [module for module in network.eval().modules() if isinstance(module, Cbs)]:
            block.fold_norm()
        network, images = network.to(dtype), images.to(dtype)
    network = network.to(memory_format=LAYOUTS[layout])
    forward = torch.compile(network, mode=arguments.compile, dynamic=False) if arguments.compile else network
    if work == "inference":
        return torch.inference_mode()(lambda: forward(images))

    if arguments.network == "ssd":
        optimizer = torch.optim.SGD(network.parameters(), 1e-5, 0.937, weight_decay=5e-4, nesterov=True, fused=True)
    else:
        optimizer = torch.optim.AdamW(network.parameters(), 1e-5, weight_decay=0.05, fused=True)

    def step() -> None:
        with torch.autocast(device, dtype, enabled=dtype != torch.float32):
            outputs = forward(images)
        sum(output.square().mean() for output in outputs).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def count_work(arguments: argparse.Namespace) -> tuple[int, dict[str, int]]:
    """Parameters, and the FLOPs an image of convolutions and matrix products, at two for a multiply-add."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = NETWORKS[arguments.network](arguments.classes)
        outputs = network(torch.zeros(1, 3, *arguments.size))
        forward = counter.get_total_flops()
        sum(output.sum() for output in outputs).backward()
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return parameters, {"inference": forward, "train": counter.get_total_flops()}


def matrix_product_peak(arguments: argparse.Namespace, finish: Callable[[], object]) -> float:
    """FLOPs a second on one large product of random matrices."""
    side = 8192 if arguments.device == "cuda" else 2048
    left, right = torch.randn(2, side, side, device=arguments.device, dtype=getattr(torch, arguments.precision))
    torch.mm(left, right)
    return 2 * side**3 / seconds_per_call(lambda: torch.mm(left, right), min(arguments.seconds, 1), finish)


def main() -> None:
    arguments = parse_arguments()
    on_gpu = arguments.device == "cuda"
    finish = torch.cuda.synchronize if on_gpu else lambda: None
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")  # TensorFlow uses TF32 too
    parameters, flops = count_work(arguments)
    counts = {"parameters": parameters, "forward_flops": flops["inference"]}
    if arguments.count_only:
        print(json.dumps(counts))
        return

    jobs = [("train", batch) for batch in arguments.train] + [("inference", batch) for batch in arguments.inference]
    calls, warm_up = {}, {}
    for job in jobs:
        for layout in arguments.layout:
            calls[job, layout] = build_work(arguments, *job, layout)
            start = time.perf_counter()
            for _ in range(WARM_UP_CALLS[arguments.device]):
                calls[job, layout]()
            finish()
            warm_up[job, layout] = time.perf_counter() - start
    if arguments.wait_for:
        Path(f"{arguments.wait_for}.ready").touch()
        while not arguments.wait_for.exists():
            time.sleep(0.05)

    results = []
    for work, batch in jobs:
        seconds, layout = min(
            (seconds_per_call(calls[(work, batch), layout], arguments.seconds, finish), layout)
            for layout in arguments.layout
        )
        results.append(
            {
                "work": work,
                "batch": batch,
                "layout": layout,
                "images_per_second": batch / seconds,
                "flops_per_image": flops[work],
                "warm_up_seconds": warm_up[(work, batch), layout],
            }
        )
    report = {
        "network": arguments.network,
        "size": arguments.size,
        "torch": torch.__version__,
        "device": torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads",
        "precision": arguments.precision,
        "compile": arguments.compile,
        **counts,
        "peak_flops_per_second": matrix_product_peak(arguments, finish),
        "results": results,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
