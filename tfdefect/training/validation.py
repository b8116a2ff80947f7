"""Scoring the averaged weights while training, through the same predictor that users get."""

import math
from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tfdefect.config import Config
from tfdefect.detectors import Detector
from tfdefect.detectors.base import Forward, Outputs
from tfdefect.errors import UserError
from tfdefect.evaluation import quick_score
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes import CPU_BATCH_SIZE, tensorflow_runtime
from tfdefect.media.photos import read_photo
from tfdefect.metadata import Metadata
from tfdefect.pipeline.batch import Batch
from tfdefect.pipeline.loader import whole_photo_batches
from tfdefect.pipeline.views import Views
from tfdefect.records import Detections, Photo
from tfdefect.training.distributed.devices import uses_xla
from tfdefect.training.failures import DIVERGENCE_ADVICE

LOSS_PHOTOS = 32  # the loss only draws a curve, so a sample will do


class Validator:
    def __init__(
        self, detector: Detector, photos: Sequence[Photo], config: Config, metadata: Metadata, photos_per_pass: int
    ) -> None:
        """On a GPU, the network takes no more images at once than one device does in training: `photos_per_pass`."""
        self.photos = photos
        xla = uses_xla(config)
        images, floats = (tf.TensorSpec(detector.network.input_shape, dtype) for dtype in (tf.uint8, tf.float32))
        network = tf.function(detector.forward, input_signature=[floats], jit_compile=xla, autograph=False)
        if xla or tf.config.get_visible_devices("GPU"):
            views = 2 if detector.flipped_axes else 1
            batch_size = max(1, photos_per_pass // views)
            loss_batch_size = batch_size * views
        else:
            batch_size = loss_batch_size = CPU_BATCH_SIZE
        network = _at_fixed_batch(network, loss_batch_size) if xla else network
        dense = tf.function(lambda images: detector.dense(images, network), input_signature=[images], autograph=False)
        runtime = tensorflow_runtime(dense, dense if xla or detector.flipped_axes else None)
        self.predictor = Predictor(replace(runtime, batch_size=batch_size), metadata)
        loss_batches = math.ceil(LOSS_PHOTOS / loss_batch_size)
        self._batches = whole_photo_batches(Views(photos, config), loss_batch_size, loss_batches)

        @tf.function(autograph=False)
        def loss_and_positives(batch: Batch, epoch: tf.Tensor) -> tf.Tensor:
            losses, positives = detector.losses(network(tf.cast(batch.images, tf.float32)), batch.targets, epoch)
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
