"""Ways to run a trained network. Letterboxing and NMS around it are the same for all, in `predictor`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from tfdefect.errors import UserError
from tfdefect.inference.formats import LITERT, METADATA_KEY, ONNX, OPENVINO, Format
from tfdefect.inference.metadata import SAVED_MODEL_METADATA, Metadata, parse_metadata, read_metadata
from tfdefect.inference.run_folder import RunFolder
from tfdefect.startup import muted, start_tensorflow

# uint8 [N,H,W,3] of the input size → boxes [N,A,4] in input pixels and scores [N,A,K]
Dense = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Runtime:
    name: str
    run: Dense
    batch_size: int = 1


def open_model(path: Path) -> tuple[Runtime, Metadata]:
    """The runtime and metadata of an export, or of a run folder's SavedModel. Only SavedModels load TensorFlow."""
    if not is_saved_model(path):
        for format in _OPENERS:
            if (file := format.file_at(path)).is_file():
                return open_converted(format, file)
    model, metadata = load_saved_model(saved_model_of(path))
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


def load_saved_model(path: Path) -> tuple[Any, Metadata]:
    metadata = read_metadata(path / SAVED_MODEL_METADATA)
    start_tensorflow()
    import tensorflow as tf

    with _reading(path, "TensorFlow"):
        return tf.saved_model.load(str(path)), metadata


def saved_model_runtime(model: Any) -> Runtime:
    return tensorflow_runtime(lambda images: model.dense(images))  # the lambda keeps the variables alive


def tensorflow_runtime(dense: Callable[[np.ndarray], tuple[object, object]]) -> Runtime:
    """Around a `tf.function` from images to boxes and scores."""
    import tensorflow as tf

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = dense(images)
        return np.asarray(boxes), np.asarray(scores)

    return Runtime("TensorFlow", run, batch_size=16 if tf.config.list_logical_devices("GPU") else 4)


def open_converted(format: Format, file: Path) -> tuple[Runtime, Metadata]:
    """Open an ONNX, OpenVINO or LiteRT file on the CPU."""
    with _reading(file, format.title):
        run_one, text = _OPENERS[format](file)
    if text is None:
        raise UserError(f"{file}: holds no class names or thresholds. Is this a model that `tfdefect export` wrote?")
    lock = Lock()  # OpenVINO's request and LiteRT's interpreter each own one set of buffers

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with lock:
            boxes, scores = zip(*(run_one(image[None]) for image in images), strict=True)
        return np.concatenate(boxes), np.concatenate(scores)

    return Runtime(format.title, run), parse_metadata(text, file)


def _open_onnx(file: Path) -> tuple[Dense, str | None]:
    onnxruntime = ONNX.require("onnxruntime")
    onnxruntime.disable_telemetry_events()  # on Windows the environment variable is not enough
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _cores()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would starve photo decoding
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    return lambda image: session.run(["boxes", "scores"], {"images": image}), text


@cache
def openvino_core() -> Any:
    """The one Core, kept to the end. Unloading its CPU plug-in frees the signal stack, and then Ctrl-C crashes."""
    core = OPENVINO.require("openvino").Core()
    core.get_versions("CPU")  # loads the plug-in
    return core


def _open_openvino(file: Path) -> tuple[Dense, str | None]:
    core = openvino_core()
    model = core.read_model(file)
    # Left to itself, it computes in 16 bits where the CPU can, which moves boxes by pixels.
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    text = model.get_rt_info(METADATA_KEY).astype(str) if model.has_rt_info(METADATA_KEY) else None
    return lambda image: compiled(image).to_tuple(), text


def _open_litert(file: Path) -> tuple[Dense, str | None]:
    interpreter = LITERT.require("ai_edge_litert.interpreter").Interpreter(str(file), num_threads=_cores())
    with muted():
        interpreter.allocate_tensors()
    runner = interpreter.get_signature_runner()

    def run(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = runner(images=image)
        return outputs["boxes"], outputs["scores"]

    if not zipfile.is_zipfile(file):
        return run, None
    with zipfile.ZipFile(file) as attachments:
        return run, attachments.read(f"{METADATA_KEY}.json").decode()


_OPENERS = {ONNX: _open_onnx, OPENVINO: _open_openvino, LITERT: _open_litert}


def _cores() -> int:
    """Those that this process may use; in a container there can be far fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _reading(path: Path, runtime: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each runtime has error classes of its own, with no common base
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(f"{path}: damaged, or not a model that {runtime} can load ({cause})") from error
