"""What the trainer and the exporter need from a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from tfdefect.config import Config
from tfdefect.ops.anchors import COLUMNS, ROWS, Level, anchor_boxes, flipped_anchors
from tfdefect.ops.boxes import centres, contains
from tfdefect.ops.xla import either
from tfdefect.pipeline.batch import Targets

Outputs = dict[str, tf.Tensor]  # a network's raw [B,A,k] predictions, by name
Forward = Callable[[tf.Tensor], Outputs]


def flipped_axes(config: Config) -> list[int]:
    """The axes that `detect.flips` reverses. A flip that training never showed would only lower the scores."""
    trained = {ROWS: config.augment.flip_vertical, COLUMNS: config.augment.flip}
    return [axis for axis, share in trained.items() if share and config.detect.flips]


class Detector(ABC):
    loss_names: tuple[str, ...]  # the terms that `losses` gives

    def __init__(
        self, network: keras.Model, classes: int, levels: Sequence[Level], flipped: Sequence[int] = ()
    ) -> None:
        self.network, self.classes, self.levels = network, classes, levels
        self.anchors = anchor_boxes(levels)
        self.flipped_axes = list(flipped)  # of the second view that `dense` takes, if any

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

    def dense(self, images: tf.Tensor, forward: Forward | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """`decode` for uint8 [B,H,W,3] images of the input size; with `detect.flips`, each anchor's mean of two views.

        `forward` is a compiled `self.forward`.
        """
        forward = forward or self.forward
        images = tf.cast(images, tf.float32)  # first, because a GPU cannot gather uint8
        if not self.flipped_axes:
            return self.decode(forward(images))
        flipped = images
        for axis in self.flipped_axes:  # not `tf.reverse`, on which OpenVINO's converter can fail
            flipped = tf.gather(flipped, list(reversed(range(self.network.input_shape[axis]))), axis=axis)
        # One batch, so that the graph holds the network once.
        both = self.decode(forward(tf.concat([images, flipped], axis=0)))
        (boxes, flipped_boxes), (scores, flipped_scores) = (tf.split(values, 2) for values in both)
        twins = flipped_anchors(self.levels, self.flipped_axes)
        corners = tf.unstack(tf.gather(flipped_boxes, twins, axis=1), axis=-1)
        for axis in self.flipped_axes:
            low, high, side = *((1, 3) if axis == ROWS else (0, 2)), self.network.input_shape[axis]
            corners[low], corners[high] = side - corners[high], side - corners[low]
        return (boxes + tf.stack(corners, axis=-1)) / 2, (scores + tf.gather(flipped_scores, twins, axis=1)) / 2

    def forward(self, images: tf.Tensor) -> Outputs:
        """The network's outputs for [B,H,W,3] images from 0 to 255, outside training."""
        return self.network(tf.cast(images, tf.float32), training=False)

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
