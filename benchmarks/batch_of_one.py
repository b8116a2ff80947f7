"""One photo alone against a photo among many, in every runtime and under each instruction set that this CPU has.

The exit code is 1 if one alone costs more than twice as much. ONEDNN_MAX_CPU_ISA limits TensorFlow and OpenVINO; ONNX
Runtime and LiteRT have no such switch.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import tfdefect
from benchmarks.peers.timing import seconds_per_call
from benchmarks.processes import in_new_process
from benchmarks.reporting import new_parser, report
from tfdefect.cpu import ONEDNN_SWITCH, instruction_set
from tfdefect.datasets.demo import draw_scene
from tfdefect.inference.loading import is_saved_model, load_in_tensorflow
from tfdefect.inference.runtimes import CONVERTED, SAVED_MODEL
from tfdefect.ops.letterbox import resize

MOST_RATIO = 2


def export_all(model: str, folder: Path) -> dict[str, Path]:
    names = [SAVED_MODEL, *(name for name, format in CONVERTED.items() if format.installed)]
    return {name: tfdefect.export(model, name, folder / name).path for name in names}


def measure(path: Path, photos: int, seconds: float) -> dict[str, tuple[float, float]]:
    """By interface, the seconds for a decoded photo: alone, and among `photos`."""
    predictor = tfdefect.load(path)
    photo = resize(draw_scene(np.random.default_rng(0))[0], predictor.metadata.size)
    calls: dict[str, Callable[[int], object]] = {
        predictor.runtime.name: lambda count: list(predictor.detect([photo] * count))
    }
    if is_saved_model(path):
        import tensorflow as tf

        model, file = load_in_tensorflow(path)[0], cv2.imencode(".jpg", photo)[1].tobytes()

        def serve(signature: str, item: object, count: int) -> object:
            return model.signatures[signature](
                images=tf.constant(np.stack([item] * count) if signature == "serving_default" else [item] * count)
            )

        calls["`serving_default`"] = partial(serve, "serving_default", photo)
        calls["`encoded`"] = partial(serve, "encoded", file)

    def per_photo(call: Callable[[int], object], count: int) -> float:
        call(count)
        return seconds_per_call(partial(call, count), seconds) / count

    return {name: (per_photo(call, 1), per_photo(call, photos)) for name, call in calls.items()}


def main() -> None:
    parser = new_parser(__doc__, "batch-of-one")
    parser.add_argument("model", metavar="MODEL", help="a run folder, its SavedModel or starter")
    parser.add_argument("--photos", type=int, default=32, help="in a batch (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=2.0, help="of timing for each figure")
    arguments = parser.parse_args()
    limits = {instruction_set(): {}} | (
        {"AVX2": {"ONEDNN_MAX_CPU_ISA": "AVX2"}} if instruction_set() == "AVX-512" else {}
    )
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for format, path in in_new_process({}, export_all, arguments.model, Path(folder)).items():
            switches = {", oneDNN on": "1", ", oneDNN off": "0"} if format == SAVED_MODEL else {"": "0"}
            for instructions, limit in limits.items():
                for remark, switch in switches.items():
                    work = measure, path, arguments.photos, arguments.seconds
                    rows += [
                        {"runtime": name + remark, "instructions": instructions}
                        | {"ms alone": 1000 * alone, "ms in a batch": 1000 * batched, "ratio": alone / batched}
                        for name, (alone, batched) in in_new_process(limit | {ONEDNN_SWITCH: switch}, *work).items()
                    ]
    report(arguments.out, rows)
    sys.exit(any(row["ratio"] > MOST_RATIO for row in rows))


if __name__ == "__main__":
    main()
