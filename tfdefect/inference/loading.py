"""Opening whatever names a model: a run folder, an export, a saved detector or `starter`."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdefect.config import read_config
from tfdefect.errors import UserError
from tfdefect.inference import starter
from tfdefect.inference.runtimes import CONVERTED, outputs_at
from tfdefect.inference.runtimes.base import Runtime, reading
from tfdefect.inference.runtimes.saved_model import saved_model_runtime
from tfdefect.metadata import SAVED_MODEL_METADATA, Metadata, read_metadata
from tfdefect.nvidia import check_gpus
from tfdefect.run_folder import RunFolder
from tfdefect.startup import start_tensorflow
from tfdefect.storage.downloads import local_model

if TYPE_CHECKING:
    import keras

    from tfdefect.detectors import Detector

log = logging.getLogger(__name__)


def open_model(path: Path) -> tuple[Runtime, Metadata]:
    """Any model's runtime and metadata. Converted files do not load TensorFlow."""
    if not is_saved_model(path):
        for format in CONVERTED.values():
            if (file := format.file_at(path)).is_file():
                return format.open(file)
    model, metadata = load_in_tensorflow(path)
    return saved_model_runtime(model), metadata


def read_model_metadata(path: Path) -> Metadata:
    """Without loading TensorFlow, unless the model is a `.keras` file."""
    if starter.is_starter(path):
        return starter.starter_metadata()
    if is_saved_model(path):
        return read_metadata(saved_model_of(path) / SAVED_MODEL_METADATA)
    return open_model(path)[1]


def model_files(path: Path) -> list[Path]:
    """Those that `open_model` needs."""
    if is_saved_model(path):
        files = [RunFolder(path).record, *saved_model_of(path).rglob("*")]
    else:
        files = [path, *(file for name in CONVERTED for file in outputs_at(name, CONVERTED[name].file_at(path)))]
    return list(filter(Path.is_file, dict.fromkeys(files)))


def is_keras_model(path: Path) -> bool:
    """Whether `path` is a saved detector or `starter`, which have no SavedModel."""
    return starter.is_starter(path) or (path.suffix == ".keras" and not path.is_dir())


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
    """A run folder's or an export's SavedModel; for the others a `DenseModel`, which has the same functions."""
    if is_keras_model(path):
        detector = load_detector(path)
        from tfdefect.inference.dense import DenseModel

        return DenseModel(detector), detector.metadata
    path = saved_model_of(path)
    metadata = read_metadata(path / SAVED_MODEL_METADATA)
    start_tensorflow()
    import tensorflow as tf

    check_gpus()
    log.info("Loading %s.", path)
    with reading(path, "TensorFlow"):
        return tf.saved_model.load(str(path)), metadata


def load_detector(model: str | os.PathLike[str]) -> Detector:
    """A trained detector as a float32 `keras.Model`, to train further or to look into.

    Args:
        model: A finished run, a `.keras` file that `Detector.save` wrote, or `starter`.

    Returns:
        The `Detector`, not compiled. A run gives its best weights.

    Example:
        >>> detector = tfdefect.load_detector("runs/demo")
    """
    run = RunFolder(path := local_model(model))
    if not is_keras_model(path):
        run.require_finished()
    start_tensorflow()
    from tfdefect.detectors import Detector, build_detector
    from tfdefect.models.keras_utils import in_float32, load_keras_file

    check_gpus()
    if starter.is_starter(path):
        return starter.starter_detector()
    if not is_keras_model(path):
        metadata = read_metadata(saved_model_of(path) / SAVED_MODEL_METADATA)
        detector = build_detector(read_config(run.config), len(metadata.classes), load_network(path), metadata)
        detector.epochs_trained.assign(detector.config.train.epochs)
        return detector
    stored = load_keras_file(path)
    if not isinstance(stored, Detector):
        advice = "Give the run's folder." if RunFolder(path.parent).record.is_file() else "Use `detector.save`."
        raise UserError(f"{path} is a network without its anchors and class names. {advice}")
    detector = build_detector(stored.config, stored.num_classes, in_float32(stored.network), stored.metadata)
    detector.epochs_trained.assign(stored.epochs_trained)
    detector.splits_json = stored.splits_json
    return detector


def load_network(model: str | os.PathLike[str]) -> keras.Model:
    """The functional network of a trained model.

    Args:
        model: As for `load_detector`.

    Returns:
        A `keras.Model` that gives raw outputs for each anchor: no decoding, no NMS.

    Example:
        >>> tfdefect.load_network("starter").summary()
    """
    run = RunFolder(local_model(model))
    if is_keras_model(run.path):
        return load_detector(model).network
    run.require_finished()
    start_tensorflow()
    import tfdefect.detectors  # noqa: F401 (registers our layers with Keras)
    from tfdefect.models.keras_utils import load_keras_file

    return load_keras_file(run.best)
