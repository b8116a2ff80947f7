"""Ways to run a trained network. Letterboxing and NMS around it are the same for all, in `predictor`."""

import logging
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from threading import Lock
from typing import Any

import numpy as np

from tfdefect.cpu import CORES, batch_of_one_is_slow
from tfdefect.errors import UserError
from tfdefect.inference.formats import LITERT, METADATA_KEY, ONNX, OPENVINO, Format
from tfdefect.inference.starter import is_starter, starter_detector, starter_metadata
from tfdefect.metadata import SAVED_MODEL_METADATA, Metadata, parse_metadata, read_metadata
from tfdefect.nvidia import check_gpus
from tfdefect.run_folder import RunFolder
from tfdefect.startup import muted, start_tensorflow
from tfdefect.threads import WORKERS

log = logging.getLogger(__name__)

CPU_BATCH_SIZE, GPU_BATCH_SIZE = 4, 16  # in TensorFlow

# uint8 [N,H,W,3] of the input size → boxes [N,A,4] in input pixels and scores [N,A,K]
Dense = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
TensorFunction = Callable[[np.ndarray], tuple[object, object]]


@dataclass(frozen=True)
class Runtime:
    name: str
    run: Dense
    batch_size: int = 1
    # Like `run`, but on a share of the cores, for `WORKERS` calls at once: each slower, but faster together.
    run_in_stream: Dense | None = None


def open_model(path: Path) -> tuple[Runtime, Metadata]:
    """The runtime and metadata of an export, a run folder or `starter`. Converted files do not load TensorFlow."""
    if not is_saved_model(path):
        for format in _OPENERS:
            if (file := format.file_at(path)).is_file():
                return open_converted(format, file)
    model, metadata = load_in_tensorflow(path)
    return saved_model_runtime(model), metadata


def is_saved_model(path: Path) -> bool:
    """Whether `path` is a SavedModel, or a run folder, which stands for its own."""
    return RunFolder(path).record.is_file() or (path / "saved_model.pb").is_file()


def saved_model_of(path: Path) -> Path:
    if not is_saved_model(path):
        raise UserError(f"{path}: {'neither a run folder nor an exported model' if path.exists() else 'not found'}")
    run = RunFolder(path)
    if run.record.is_file() and not run.saved_model.is_dir():
        raise UserError(f"{path}: this run has not finished. Continue it with: train.py --out {path} --resume")
    return run.saved_model if run.record.is_file() else path


def load_in_tensorflow(path: Path) -> tuple[Any, Metadata]:
    """A run folder's or an export's SavedModel; or for `starter`, a `DenseModel`, which is quicker to build."""
    if is_starter(path):
        detector = starter_detector()
        from tfdefect.inference.dense import DenseModel

        return DenseModel(detector), starter_metadata()
    path = saved_model_of(path)
    metadata = read_metadata(path / SAVED_MODEL_METADATA)
    start_tensorflow()
    import tensorflow as tf

    check_gpus()
    log.info("Loading %s.", path)
    with _reading(path, "TensorFlow"):
        return tf.saved_model.load(str(path)), metadata


def saved_model_runtime(model: Any) -> Runtime:
    # The lambda keeps the variables alive. SavedModels of 0.2.0 and before have no `dense_one`.
    return tensorflow_runtime(lambda images: model.dense(images), getattr(model, "dense_one", None))


def tensorflow_runtime(dense: TensorFunction, dense_one: TensorFunction | None = None) -> Runtime:
    """Around functions from images to boxes and scores, as `DenseModel` has them."""
    import tensorflow as tf

    on_gpu = bool(tf.config.list_logical_devices("GPU"))
    avoids_one = not on_gpu and batch_of_one_is_slow()

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(images) > 1 or not avoids_one:
            boxes, scores = dense(images)
        else:
            boxes, scores = dense_one(images) if dense_one else dense(np.concatenate([images, images]))
        return np.asarray(boxes)[: len(images)], np.asarray(scores)[: len(images)]

    return Runtime("TensorFlow", run, batch_size=GPU_BATCH_SIZE if on_gpu else CPU_BATCH_SIZE)


def open_converted(format: Format, file: Path) -> tuple[Runtime, Metadata]:
    """Open an ONNX, OpenVINO or LiteRT file on the CPU."""
    with _reading(file, format.title):
        runtime, text = _OPENERS[format](file)
    if text is None:
        raise UserError(f"{file}: holds no class names or thresholds. Is this a model that `tfdefect export` wrote?")
    return runtime, parse_metadata(text, file)


def _image_by_image(make: Callable[[], Sequence[Dense]]) -> Dense:
    """Around networks that take one image a call, and one caller at a time. `make` gives them on first use."""
    making = Lock()

    @cache
    def networks() -> SimpleQueue[Dense]:
        idle: SimpleQueue[Dense] = SimpleQueue()
        for network in make():
            idle.put(network)
        return idle

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with making:
            idle = networks()
        network = idle.get()
        try:
            boxes, scores = zip(*(network(image[None]) for image in images), strict=True)
        finally:
            idle.put(network)
        return np.concatenate(boxes), np.concatenate(scores)

    return run


def _open_onnx(file: Path) -> tuple[Runtime, str | None]:
    onnxruntime = ONNX.require("onnxruntime")
    onnxruntime.disable_telemetry_events()  # on Windows the environment variable is not enough
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would starve photo decoding
    options.add_session_config_entry("session.x64quantprecision", "1")  # 0.2.0's INT8 would overflow without VNNI
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    run = _image_by_image(lambda: [lambda image: session.run(["boxes", "scores"], {"images": image})])
    return Runtime(ONNX.title, run), text


@cache
def openvino_core() -> Any:
    """The one Core, kept to the end. Unloading its CPU plug-in frees the signal stack, and then Ctrl-C crashes."""
    core = OPENVINO.require("openvino").Core()
    core.get_versions("CPU")  # loads the plug-in
    return core


def _open_openvino(file: Path) -> tuple[Runtime, str | None]:
    core = openvino_core()
    model = core.read_model(file)

    def networks(streams: int) -> list[Dense]:
        # Left to itself, it computes in 16 bits where the CPU can, which moves boxes by pixels.
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": streams})
        return [partial(_infer, compiled.create_infer_request()) for _ in range(streams)]

    alone = networks(1)  # now, so that a damaged file is refused on opening
    in_stream = _image_by_image(lambda: networks(WORKERS)) if WORKERS > 1 else None
    text = model.get_rt_info(METADATA_KEY).astype(str) if model.has_rt_info(METADATA_KEY) else None
    return Runtime(OPENVINO.title, _image_by_image(lambda: alone), run_in_stream=in_stream), text


def _infer(request: Any, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return request.infer(image).to_tuple()


def _open_litert(file: Path) -> tuple[Runtime, str | None]:
    interpreter = LITERT.require("ai_edge_litert.interpreter").Interpreter(str(file), num_threads=CORES)
    with muted():
        interpreter.allocate_tensors()
    runner = interpreter.get_signature_runner()

    def run(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = runner(images=image)
        return outputs["boxes"], outputs["scores"]

    runtime = Runtime(LITERT.title, _image_by_image(lambda: [run]))
    if not zipfile.is_zipfile(file):
        return runtime, None
    with zipfile.ZipFile(file) as attachments:
        return runtime, attachments.read(f"{METADATA_KEY}.json").decode()


_OPENERS = {ONNX: _open_onnx, OPENVINO: _open_openvino, LITERT: _open_litert}


@contextmanager
def _reading(path: Path, runtime: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each runtime has error classes of its own, with no common base
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(f"{path}: damaged, or not a model that {runtime} can load ({cause})") from error
