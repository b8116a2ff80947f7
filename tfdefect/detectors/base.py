"""What the trainer and the exporter need from a detector."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import keras
import tensorflow as tf

from tfdefect.ops.anchors import Level, anchor_boxes
from tfdefect.ops.boxes import centres, contains
from tfdefect.ops.xla import either
from tfdefect.pipeline.batch import Targets

Outputs = dict[str, tf.Tensor]  # a network's raw [B,A,k] predictions, by name


class Detector(ABC):
    loss_names: tuple[str, ...]  # the terms that `losses` gives

    def __init__(self, network: keras.Model, classes: int, levels: Sequence[Level]) -> None:
        self.network, self.classes, self.levels = network, classes, levels
        self.anchors = anchor_boxes(levels)

    @property
    def backbone(self) -> keras.Model:
        return next(layer for layer in self.network.layers if isinstance(layer, keras.Model))

    @abstractmethod
    def losses(self, outputs: Outputs, targets: Targets, epoch: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Weighted loss terms summed over the batch, and the number of positives to divide them by.

        The division is left to the caller, who may first add up several devices' and passes' shares.
        """

    @abstractmethod
    def decode(self, outputs: Outputs) -> tuple[tf.Tensor, tf.Tensor]:
        """Boxes [B,A,4] in input pixels and scores [B,A,K]."""

    def dense(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`decode` for uint8 [B,H,W,3] images of the input size."""
        return self.decode(self.network(tf.cast(images, tf.float32), training=False))

    def match(self, targets: Targets, matched: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For each anchor: its box (zeros for background), its label (-1), and 0 if it is ignored, else 1."""
        positive, index = matched >= 0, tf.maximum(matched, 0)
        boxes = tf.where(positive[..., None], tf.gather(targets.boxes, index, batch_dims=1), 0.0)
        labels = tf.where(positive, tf.gather(targets.labels, index, batch_dims=1), -1)
        regions = tf.where(targets.ignore[..., None], targets.boxes, 0.0)
        ignored = either(
            tf.reduce_any(targets.ignore),
            lambda: tf.reduce_any(contains(regions[:, :, None], centres(self.anchors)), axis=1),
            lambda: tf.zeros_like(positive),
        )
        return boxes, labels, tf.cast(positive | ~ignored, tf.float32)
