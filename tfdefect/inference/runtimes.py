"""Ways to run a trained network. Letterboxing and NMS around it are the same for all, in `predictor`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfdefect.errors import UserError
from tfdefect.inference.metadata import SAVED_MODEL_METADATA, Metadata, read_metadata
from tfdefect.inference.run_folder import RunFolder
from tfdefect.startup import start_tensorflow


@dataclass(frozen=True)
class Runtime:
    name: str
    # uint8 [N,H,W,3] of the input size → boxes [N,A,4] in input pixels and scores [N,A,K]
    run: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    batch_size: int = 1


def tensorflow_runtime(dense: Callable[[np.ndarray], tuple[object, object]]) -> Runtime:
    """Around a `tf.function` from images to boxes and scores."""
    import tensorflow as tf

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = dense(images)
        return np.asarray(boxes), np.asarray(scores)

    return Runtime("TensorFlow", run, batch_size=16 if tf.config.list_logical_devices("GPU") else 4)


def open_model(path: Path) -> tuple[Runtime, Metadata]:
    """The runtime and metadata of a run folder or a SavedModel."""
    run = RunFolder(path)
    if run.record.is_file():
        if not run.saved_model.is_dir():
            raise UserError(f"{path}: this run has not finished. Continue it with: train.py --out {path} --resume")
        path = run.saved_model
    if not (path / "saved_model.pb").is_file():
        raise UserError(f"{path}: neither a run folder nor an exported model")
    metadata = read_metadata(path / SAVED_MODEL_METADATA)
    start_tensorflow()
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    return tensorflow_runtime(lambda images: model.dense(images)), metadata  # the lambda keeps the variables alive
