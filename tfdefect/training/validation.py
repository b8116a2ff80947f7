"""Scoring the averaged weights while training, through the same predictor that users get."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from tfdefect.config import Config
from tfdefect.datasets.photos import read_photo
from tfdefect.detectors import Detector
from tfdefect.evaluation import quick_score
from tfdefect.inference.metadata import Metadata
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes import tensorflow_runtime
from tfdefect.pipeline.batch import Batch
from tfdefect.pipeline.loader import whole_photo_batches
from tfdefect.pipeline.views import Views
from tfdefect.records import Detections, Photo

LOSS_BATCHES, LOSS_BATCH_SIZE = 8, 4  # the loss only draws a curve, so a sample of the photos will do


class Validator:
    def __init__(self, detector: Detector, photos: Sequence[Photo], config: Config, metadata: Metadata) -> None:
        self.photos = photos
        images = tf.TensorSpec(detector.network.input_shape, tf.uint8)
        network = tf.function(
            lambda images: detector.network(tf.cast(images, tf.float32)), input_signature=[images], autograph=False
        )
        dense = tf.function(lambda images: detector.decode(network(images)), input_signature=[images], autograph=False)
        self.predictor = Predictor(tensorflow_runtime(dense), metadata)
        self._batches = whole_photo_batches(Views(photos, config), LOSS_BATCH_SIZE, LOSS_BATCHES)

        @tf.function(autograph=False)
        def loss_and_positives(batch: Batch, epoch: tf.Tensor) -> tf.Tensor:
            losses, positives = detector.losses(network(batch.images), batch.targets, epoch)
            return tf.stack([tf.add_n(list(losses.values())), positives])

        self._loss_and_positives = loss_and_positives

    def detect(self, photos: Sequence[Photo]) -> list[Detections]:
        return list(self.predictor.detect(read_photo(photo.path) for photo in photos))

    def __call__(self, epoch: int) -> dict[str, float | None]:
        """`val_loss`, `val_map50` and `val_ap`, under the assigner of `epoch`."""
        scores = quick_score(self.photos, self.detect(self.photos), self.predictor.metadata.classes)
        loss, positives = sum(self._loss_and_positives(batch, tf.constant(epoch)).numpy() for batch in self._batches)
        return {"val_loss": float(loss / max(positives, 1)), "val_map50": scores["map50"], "val_ap": scores["ap"]}
