"""Writing the SavedModel, and checking it against the model that it came from."""

import logging
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from tfdefect.detectors import Detector
from tfdefect.errors import UserError
from tfdefect.exporting.agreement import require_agreement
from tfdefect.exporting.serving import Signatures
from tfdefect.exporting.warmup import write_warmup
from tfdefect.files import replacing
from tfdefect.inference.dense import DenseModel
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes.saved_model import tensorflow_runtime
from tfdefect.metadata import SAVED_MODEL_METADATA, Metadata
from tfdefect.ops.letterbox import letterbox, letterboxed_size, resize
from tfdefect.ops.resize import letterbox as letterbox_in_graph
from tfdefect.records import Detections
from tfdefect.startup import full_float32

log = logging.getLogger(__name__)

SCORE_TOLERANCE = 0.01
BOX_TOLERANCE = 1.0  # pixels
COMPARED = 5  # best detections; further down, near ties may fall either way


def write_saved_model(
    detector: Detector, metadata: Metadata, sample: np.ndarray, path: Path, model: DenseModel | None = None
) -> None:
    """Export a float32 detector. Nothing appears at `path` unless both signatures agree with it on a `sample` photo.

    `model` is the detector's graphs, where they have been traced already.
    """
    log.info("Tracing the SavedModel.")
    model = model or DenseModel(detector)
    runtime = tensorflow_runtime(model.dense, model.dense_one)
    image, _ = letterbox(sample, metadata.size, metadata.stretch)
    require_agreement(tensorflow_runtime(detector.dense).run, runtime.run, [image], "float32")
    signatures = Signatures(model.dense, metadata, model.dense_one if model.halved else None).trace()
    model.serving_default, model.encoded = signatures["serving_default"], signatures["encoded"]
    with replacing(path) as partial:
        log.info("Writing the SavedModel.")
        tf.saved_model.save(model, str(partial), signatures)
        (partial / SAVED_MODEL_METADATA).parent.mkdir(exist_ok=True)
        (partial / SAVED_MODEL_METADATA).write_text(metadata.model_dump_json(indent=2), encoding="utf-8")
        write_warmup(partial, _requests(np.zeros((32, 32, 3), np.uint8)))  # blank, as exports are handed around
        log.info("Checking the SavedModel against the trained model.")
        _check(partial, Predictor(runtime, metadata, letterbox=letterbox_as_served), sample)


def _requests(photo: np.ndarray) -> dict[str, tf.Tensor]:
    """Each signature's `images` for one uint8 [H,W,3] photo."""
    file = cv2.imencode(".png", photo[..., ::-1])[1].tobytes()
    return {"serving_default": tf.constant(photo[None]), "encoded": tf.constant([file])}


def letterbox_as_served(pixels: np.ndarray, size: tuple[int, int], stretch: bool) -> tuple[np.ndarray, np.ndarray]:
    """OpenCV's resizer rounds differently from TensorFlow's, and an undertrained model's ranking is that frail."""
    images, extent = letterbox_in_graph(tf.constant(pixels[None]), size, stretch)
    return images[0].numpy(), np.tile(extent.numpy() / np.array(pixels.shape[1::-1], np.float32), 2)


@full_float32()
def _check(path: Path, source: Predictor, sample: np.ndarray) -> None:
    model = source.metadata
    sample = resize(sample, letterboxed_size((sample.shape[0], sample.shape[1]), model.size, model.stretch))
    (expected,) = source.detect([sample])
    loaded = tf.saved_model.load(str(path))
    for name, images in _requests(sample).items():
        served = {key: value.numpy()[0] for key, value in loaded.signatures[name](images=images).items()}
        found = Detections(served["boxes"], served["scores"], served["classes"])[: served["num_detections"]]
        if not (_contains(found, expected[:COMPARED], model) and _contains(expected, found[:COMPARED], model)):
            raise UserError(
                f"The SavedModel's '{name}' signature disagrees with the trained model, so it was not kept."
            )


def _contains(pool: Detections, wanted: Detections, model: Metadata) -> bool:
    wanted = wanted[wanted.scores > model.score_floor + SCORE_TOLERANCE]
    same = (
        (wanted.labels[:, None] == pool.labels)
        & (np.abs(wanted.scores[:, None] - pool.scores) <= SCORE_TOLERANCE)
        & (np.abs(wanted.boxes[:, None] - pool.boxes).max(axis=-1, initial=0) <= BOX_TOLERANCE)
    )
    return bool(same.any(axis=1).all())
