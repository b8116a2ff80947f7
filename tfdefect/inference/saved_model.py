"""Writing the SavedModel, and checking it against the model that it came from."""

from __future__ import annotations

from copy import copy
from pathlib import Path

import cv2
import keras
import numpy as np
import tensorflow as tf

from tfdefect.detectors import Detector
from tfdefect.errors import UserError
from tfdefect.files import replacing
from tfdefect.inference.exports.agreement import require_agreement
from tfdefect.inference.metadata import SAVED_MODEL_METADATA, Metadata
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes import tensorflow_runtime
from tfdefect.inference.serving import Signatures
from tfdefect.models.folding import fold_batch_norms
from tfdefect.ops.letterbox import fitted_size, letterbox, resize
from tfdefect.records import Detections
from tfdefect.startup import full_float32

SCORE_TOLERANCE = 0.01
BOX_TOLERANCE = 1.0  # pixels
COMPARED = 5  # best detections; further down, near ties may fall either way


def dense_function(detector: Detector) -> tf.types.experimental.PolymorphicFunction:
    """`detector.dense` as a graph for any batch size."""
    images = tf.TensorSpec(detector.network.input_shape, tf.uint8, "images")
    return tf.function(detector.dense, input_signature=[images], autograph=False)


def write_saved_model(detector: Detector, metadata: Metadata, sample: np.ndarray, path: Path) -> None:
    """Export a float32 detector. Nothing appears at `path` unless both signatures agree with it on a `sample` photo."""
    folded = copy(detector)
    folded.network = fold_batch_norms(detector.network)
    dense = dense_function(folded)
    image, _ = letterbox(sample, metadata.size, metadata.stretch)
    require_agreement(tensorflow_runtime(detector.dense).run, tensorflow_runtime(dense).run, [image], "float32")
    signatures = Signatures(dense, metadata)
    archive = keras.export.ExportArchive()
    archive.track(folded.network)
    archive.add_endpoint(
        "serving_default", signatures.pixels, [tf.TensorSpec([None, None, None, 3], tf.uint8, "images")]
    )
    archive.add_endpoint("encoded", signatures.files, [tf.TensorSpec([None], tf.string, "images")])
    archive.add_endpoint("dense", dense)
    with replacing(path) as partial:
        archive.write_out(str(partial), verbose=False)
        (partial / SAVED_MODEL_METADATA).parent.mkdir(exist_ok=True)
        (partial / SAVED_MODEL_METADATA).write_text(metadata.model_dump_json(indent=2), encoding="utf-8")
        _check(partial, Predictor(tensorflow_runtime(dense), metadata), sample)


@full_float32()
def _check(path: Path, source: Predictor, sample: np.ndarray) -> None:
    # Fitted beforehand, because the two resizers round differently and an undertrained model's ranking is that frail.
    model = source.metadata
    sample = resize(sample, fitted_size((sample.shape[0], sample.shape[1]), model.size, model.stretch))
    (expected,) = source.detect([sample])
    loaded = tf.saved_model.load(str(path))
    file = cv2.imencode(".png", sample[..., ::-1])[1].tobytes()
    for name, images in (("serving_default", sample[None]), ("encoded", [file])):
        served = {key: value.numpy()[0] for key, value in loaded.signatures[name](images=tf.constant(images)).items()}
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
