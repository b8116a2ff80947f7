"""The starter model, which ships as float16 weights beside this file. See docs/starter.md."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file, save_file

from tfdefect.config import Config, read_config
from tfdefect.metadata import SAVED_MODEL_METADATA, Metadata, read_metadata
from tfdefect.run_folder import RunFolder
from tfdefect.startup import start_tensorflow

if TYPE_CHECKING:
    from tfdefect.detectors import Detector

log = logging.getLogger(__name__)

FOLDER = Path(__file__).parent
WEIGHTS, CONFIG, METADATA = "weights.safetensors", "config.yaml", "metadata.json"


def is_starter(model: Path) -> bool:
    """Whether `model` is the name `starter`. A file or folder of that name comes first."""
    return model == Path("starter") and not model.exists()


def starter_config() -> Config:
    return read_config(FOLDER / CONFIG)


def starter_metadata() -> Metadata:
    return read_metadata(FOLDER / METADATA)


def announce_starter(model: Path) -> None:
    if is_starter(model):
        log.info(starter_metadata().caution)


def starter_detector() -> Detector:
    from tfdefect.detectors import build_detector

    log.info("Building the starter model.")
    config, metadata = starter_config().with_settings({"model.pretrained": False}), starter_metadata()
    detector, weights = build_detector(config, len(metadata.classes), metadata=metadata), load_file(FOLDER / WEIGHTS)
    for variable in detector.network.weights:
        variable.assign(weights[variable.path].astype(np.float32))
    return detector


def pack(run: RunFolder, folder: Path = FOLDER) -> None:
    """Make a finished run the starter model. Only kernels are halved: they are nearly all of its size."""
    start_tensorflow()
    import tfdefect.detectors  # noqa: F401 (registers our layers with Keras)
    from tfdefect.models.keras_utils import load_keras_file

    weights = load_keras_file(run.best).weights
    halved = {v.path: v.numpy().astype(np.float16 if v.name.endswith("kernel") else np.float32) for v in weights}
    save_file(halved, folder / WEIGHTS)
    (folder / CONFIG).write_bytes(run.config.read_bytes())
    metadata = read_metadata(run.saved_model / SAVED_MODEL_METADATA)
    metadata = metadata.model_copy(update={"caution": starter_metadata().caution})
    (folder / METADATA).write_text(metadata.model_dump_json(indent=2), encoding="utf-8")
