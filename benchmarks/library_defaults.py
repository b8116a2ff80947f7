"""Each default that we override for speed on a CPU, against the library's own. A ratio above 1 is a gain."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import tfdefect
from benchmarks.batch_of_one import export_all
from benchmarks.peers.timing import seconds_per_call
from benchmarks.processes import in_new_process
from benchmarks.reporting import new_parser, report
from benchmarks.steps import our_work
from tfdefect.cpu import ONEDNN_SWITCH
from tfdefect.inference import runtimes
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes.onnx import ONNX
from tfdefect.threads import parallel_map
from tfdefect.training.resolve import resolve_config

SECONDS = 5.0
ON, OFF = {ONEDNN_SWITCH: "1"}, {ONEDNN_SWITCH: "0"}
PAPER_SETTINGS = {"cstd": {"model.size": 320}}  # so that a step takes seconds


def train_step(name: str, data: str) -> float:
    """Seconds a photo."""
    tfdefect.start_tensorflow()
    dataset, batch_size = tfdefect.load_dataset(data), 4 if name == "cstd-lite" else 2
    settings = {"model.pretrained": False, **PAPER_SETTINGS.get(name, {})}
    work, _ = our_work(
        resolve_config(tfdefect.preset(name).with_settings(settings), dataset), dataset, ("train", batch_size)
    )
    work()
    return seconds_per_call(work, SECONDS) / batch_size


def file_to_boxes(predictor: Predictor | Path, data: str) -> float:
    """Seconds a photo, over the validation split."""
    predictor = predictor if isinstance(predictor, Predictor) else tfdefect.load(predictor)
    files = [photo.path for photo in tfdefect.load_dataset(data).splits["val"]]

    def work() -> object:
        return list(predictor.detect(parallel_map(tfdefect.read_photo, files)))

    work()
    return seconds_per_call(work, SECONDS) / len(files)


def runtime_options(exports: dict[str, Path], data: str) -> list[tuple[str, float, float]]:
    def pairs() -> Iterator[tuple[str, Predictor, Predictor]]:
        ours = tfdefect.load(exports["savedmodel"])
        yield "TensorFlow: four photos a call", ours, replace(ours, runtime=replace(ours.runtime, batch_size=1))
        ours = tfdefect.load(exports["openvino"])
        yield "OpenVINO: parallel streams", ours, replace(ours, runtime=replace(ours.runtime, run_in_stream=None))
        library = ONNX.require("onnxruntime")
        open_session = library.InferenceSession
        with patch.object(library, "InferenceSession", lambda file, _, **rest: open_session(file, **rest)):
            theirs = tfdefect.load(exports["onnx"])
        yield "ONNX Runtime: our cores, no spinning", tfdefect.load(exports["onnx"]), theirs
        with patch.object(runtimes, "CORES", None):
            theirs = tfdefect.load(exports["litert"])
        yield "LiteRT: a thread a core", tfdefect.load(exports["litert"]), theirs

    return [(name, file_to_boxes(ours, data), file_to_boxes(theirs, data)) for name, ours, theirs in pairs()]


def main() -> None:
    parser = new_parser(__doc__, "library-defaults")
    parser.add_argument("model", metavar="MODEL", help="a run folder or starter; every runtime must be installed")
    parser.add_argument("--data", required=True)
    arguments = parser.parse_args()
    data, results = arguments.data, []
    for name in ("cstd-lite", "cstd", "ssd"):
        on, off = (in_new_process(switch, train_step, name, data) for switch in (ON, OFF))
        results.append((f"oneDNN: `{name}` step", on, off))
    with tempfile.TemporaryDirectory() as folder:
        exports = in_new_process({}, export_all, arguments.model, Path(folder))
        on, off = (in_new_process(switch, file_to_boxes, exports["savedmodel"], data) for switch in (ON, OFF))
        results += [("oneDNN: prediction", on, off), *in_new_process(ON, runtime_options, exports, data)]
    rows = [
        {"override": name, "ms a photo with it": 1000 * ours, "without": 1000 * theirs, "ratio": theirs / ours}
        for name, ours, theirs in results
    ]
    report(arguments.out, rows)


if __name__ == "__main__":
    main()
