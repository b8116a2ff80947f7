"""Scoring the averaged weights while training, through the same predictor that users get."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tfdefect.config import Config
from tfdefect.datasets.photos import read_photo
from tfdefect.detectors import Detector
from tfdefect.detectors.base import Forward, Outputs
from tfdefect.errors import UserError
from tfdefect.evaluation import quick_score
from tfdefect.inference.metadata import Metadata
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes import tensorflow_runtime
from tfdefect.pipeline.batch import Batch
from tfdefect.pipeline.loader import whole_photo_batches
from tfdefect.pipeline.views import Views
from tfdefect.records import Detections, Photo
from tfdefect.training.devices import uses_xla
from tfdefect.training.faults import DIVERGENCE_ADVICE

LOSS_BATCHES, LOSS_BATCH_SIZE = 8, 4  # the loss only draws a curve, so a sample of the photos will do


class Validator:
    def __init__(self, detector: Detector, photos: Sequence[Photo], config: Config, metadata: Metadata) -> None:
        self.photos = photos
        images = tf.TensorSpec(detector.network.input_shape, tf.uint8)
        xla = uses_xla(config)
        xla_batch = max(LOSS_BATCH_SIZE, config.train.batch_size // config.train.accumulate)  # fits where a pass does
        network = tf.function(detector.forward, input_signature=[images], jit_compile=xla, autograph=False)
        network = _at_fixed_batch(network, xla_batch * (2 if detector.flipped_axes else 1)) if xla else network
        dense = tf.function(lambda images: detector.dense(images, network), input_signature=[images], autograph=False)
        runtime = tensorflow_runtime(dense)
        self.predictor = Predictor(replace(runtime, batch_size=xla_batch) if xla else runtime, metadata)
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
        pairs = [self._loss_and_positives(batch, tf.constant(epoch)) for batch in self._batches]
        loss, positives = tf.add_n(pairs).numpy()
        if not math.isfinite(loss):
            raise UserError(f"Training has diverged: the validation loss is not finite. {DIVERGENCE_ADVICE}")
        scores = quick_score(self.photos, self.detect(self.photos), self.predictor.metadata.classes)
        return {"val_loss": float(loss / max(positives, 1)), "val_map50": scores["map50"], "val_ap": scores["ap"]}


def _at_fixed_batch(network: Forward, size: int) -> Forward:
    """`network` for up to `size` images. XLA compiles again for each shape that it meets, so it meets only one."""

    def padded(images: tf.Tensor) -> Outputs:
        count = tf.shape(images)[0]
        outputs = network(tf.pad(images, [[0, size - count], [0, 0], [0, 0], [0, 0]]))
        return {name: values[:count] for name, values in outputs.items()}

    return padded
