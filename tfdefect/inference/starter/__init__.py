"""The starter model, which ships as float16 weights beside this file. See docs/starter.md."""

from __future__ import annotations

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save_file

from tfdefect.config import Config, read_config
from tfdefect.inference.metadata import SAVED_MODEL_METADATA, read_metadata
from tfdefect.inference.run_folder import RunFolder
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


def starter_classes() -> tuple[str, ...]:
    return read_metadata(FOLDER / METADATA).classes


def starter_detector() -> Detector:
    start_tensorflow()
    from tfdefect.detectors import build_detector

    config = starter_config().with_settings({"model.pretrained": False})
    detector, weights = build_detector(config, len(starter_classes())), load_file(FOLDER / WEIGHTS)
    for variable in detector.network.weights:
        variable.assign(weights[variable.path].astype(np.float32))
    return detector


def model_path(model: Path) -> Path:
    """`model` itself; or for the starter, its SavedModel, which is built in the cache on first use."""
    if not is_starter(model):
        return model
    from tfdefect.datasets.cache import cache_folder  # its package is slow to import

    log.info("The starter model learned from 241 close-ups. Try the tools with it; do not clear a line with it.")
    digest = hashlib.sha256(b"".join((FOLDER / name).read_bytes() for name in (WEIGHTS, CONFIG, METADATA)))
    path = cache_folder() / "starter" / digest.hexdigest()[:16]
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # the shards of one job all arrive here at once
        if not path.is_dir():
            detector = starter_detector()
            from tfdefect.datasets.demo import draw_scene
            from tfdefect.inference.saved_model import write_saved_model

            sample, _ = draw_scene(np.random.default_rng(0))
            write_saved_model(detector, read_metadata(FOLDER / METADATA), sample, path)
    return path


def pack(run: RunFolder, folder: Path = FOLDER) -> None:
    """Make a finished run the starter model. Only kernels are halved: they are nearly all of its size."""
    start_tensorflow()
    from tfdefect.inference.networks import load_network

    weights = load_network(run.path).weights
    halved = {v.path: v.numpy().astype(np.float16 if v.name.endswith("kernel") else np.float32) for v in weights}
    save_file(halved, folder / WEIGHTS)
    (folder / CONFIG).write_bytes(run.config.read_bytes())
    (folder / METADATA).write_bytes((run.saved_model / SAVED_MODEL_METADATA).read_bytes())
