"""Scoring a detector while training, through the same predictor that users get."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfdefect.detectors import Detector
from tfdefect.detectors.base import Forward, Outputs
from tfdefect.errors import UserError
from tfdefect.evaluation import choose_thresholds, quick_score
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes.saved_model import CPU_BATCH_SIZE, tensorflow_runtime
from tfdefect.media.photos import read_photo
from tfdefect.ops.xla import compile_function
from tfdefect.pipeline.batch import Batch
from tfdefect.pipeline.loader import whole_photo_batches
from tfdefect.pipeline.views import Views
from tfdefect.records import Detections, Photo
from tfdefect.training.failures import DIVERGENCE_ADVICE

Scores = dict[str, float | None]

LOSS_PHOTOS = 32  # the loss only draws a curve, so a sample will do


class Validator:
    """Runs `detector` with its present weights. On a GPU, it takes no more than `max_batch_size` images at once."""

    def __init__(self, detector: Detector, max_batch_size: int, xla: bool, tune_thresholds: bool = False) -> None:
        self.detector, self._tune_thresholds = detector, tune_thresholds
        images, floats = (tf.TensorSpec(detector.network.input_shape, dtype) for dtype in (tf.uint8, tf.float32))
        network = compile_function(detector.forward, xla, input_signature=[floats])
        if xla or tf.config.get_visible_devices("GPU"):
            views = 2 if detector.flipped_axes else 1
            batch_size = max(1, max_batch_size // views)
            self._loss_batch_size = batch_size * views
        else:
            batch_size = self._loss_batch_size = CPU_BATCH_SIZE
        network = _at_fixed_batch(network, self._loss_batch_size) if xla else network
        dense = tf.function(lambda images: detector.dense(images, network), input_signature=[images], autograph=False)
        runtime = tensorflow_runtime(dense, dense if xla or detector.flipped_axes else None)
        self.predictor = Predictor(replace(runtime, batch_size=batch_size), detector.metadata)

        @tf.function(autograph=False)
        def loss_and_positives(batch: Batch, epoch: tf.Tensor) -> tf.Tensor:
            losses, positives = detector.losses(network(tf.cast(batch.images, tf.float32)), batch.targets, epoch)
            return tf.stack([tf.add_n(list(losses.values())), positives])

        self._loss_and_positives = loss_and_positives

    def detect(self, photos: Sequence[Photo]) -> list[Detections]:
        return list(self.predictor.detect(read_photo(photo.path) for photo in photos))

    def score(self, photos: Sequence[Photo], detections: Sequence[Detections]) -> Scores:
        """`val_map50` and `val_ap`. With `tune_thresholds`, it sets the detector's, for a callback to save."""
        names, recall = self.predictor.metadata.classes, self.detector.config.detect.recall
        if self._tune_thresholds:
            self.detector.thresholds.assign(np.array(choose_thresholds(photos, detections, names, recall, warn=False)))
        return {f"val_{name}": value for name, value in quick_score(photos, detections, names).items()}

    def validate(self, views: Views, epoch: int) -> Scores:
        """`score`, and `val_loss` under the assigner of `epoch`."""
        batches = whole_photo_batches(views, self._loss_batch_size, math.ceil(LOSS_PHOTOS / self._loss_batch_size))
        loss, positives = tf.add_n([self._loss_and_positives(batch, tf.constant(epoch)) for batch in batches]).numpy()
        if not math.isfinite(loss):
            raise UserError(f"Training has diverged: the validation loss is not finite. {DIVERGENCE_ADVICE}")
        return {"val_loss": float(loss / max(positives, 1)), **self.score(views.photos, self.detect(views.photos))}


def _at_fixed_batch(network: Forward, size: int) -> Forward:
    """`network` for up to `size` images. XLA compiles again for each shape that it meets, so it meets only one."""

    def padded(images: tf.Tensor) -> Outputs:
        count = tf.shape(images)[0]
        outputs = network(tf.pad(images, [[0, size - count], [0, 0], [0, 0], [0, 0]]))
        return {name: values[:count] for name, values in outputs.items()}

    return padded
