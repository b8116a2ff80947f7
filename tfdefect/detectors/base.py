"""What every detector shares: test-time flips, matching anchors to targets, and saving."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import keras
import tensorflow as tf

from tfdefect.config import Config, parse_config
from tfdefect.detectors.keras_trainer import KerasTrainer
from tfdefect.metadata import Metadata
from tfdefect.ops.anchors import COLUMNS, ROWS, Level, anchor_boxes, flipped_anchors
from tfdefect.ops.boxes import centres, contains
from tfdefect.ops.xla import either
from tfdefect.pipeline.batch import Targets

Outputs = dict[str, tf.Tensor]  # a network's raw [B,A,k] predictions, by name
Forward = Callable[[tf.Tensor], Outputs]


class Detector(KerasTrainer):
    """A `keras.Model` that finds objects. Make one with `tfdefect.create_detector` or `tfdefect.load_detector`.

    Calling it gives the raw outputs of its `network`, `dense` gives every anchor's box and scores, and `predict` gives
    detections. A family's subclass sets `build_network` and `loss_names`, and defines `losses` and `decode`.
    """

    build_network: ClassVar[Callable[..., keras.Model]]  # (num_classes, config.model)

    def __init__(
        self, network: keras.Model, config: Config, metadata: Metadata, levels: Sequence[Level], **kwargs: Any
    ) -> None:
        super().__init__(network, config, metadata, **kwargs)
        self.splits_json = ""  # like a run's splits.json, of the data that `create_detector` split for it
        self.num_classes, self.levels, self.anchors = len(metadata.classes), levels, anchor_boxes(levels)
        # Those of the second view that `dense` takes. A flip that training never showed would only lower the scores.
        trained = {ROWS: config.augment.flip_vertical, COLUMNS: config.augment.flip}
        self.flipped_axes = [axis for axis, probability in trained.items() if probability and config.detect.flips]

    @property
    def backbone(self) -> keras.Model:
        return next(layer for layer in self.network.layers if isinstance(layer, keras.Model))

    def decode(self, outputs: Outputs) -> tuple[tf.Tensor, tf.Tensor]:
        """Boxes [B,A,4] in input pixels and scores [B,A,K]."""
        raise NotImplementedError

    def dense(self, images: tf.Tensor, forward: Forward | None = None) -> tuple[tf.Tensor, ...]:
        """`decode` for uint8 [B,H,W,3] images of the input size; with `detect.flips`, each anchor's mean of two views.

        `forward` is a faster equivalent of `self.forward`. If it also gives `features`, those come third.
        """
        images = tf.cast(images, tf.float32)  # first, because a GPU cannot gather uint8
        flipped = images
        for axis in self.flipped_axes:  # not `tf.reverse`, on which OpenVINO's converter can fail
            flipped = tf.gather(flipped, list(reversed(range(self.network.input_shape[axis]))), axis=axis)
        # One batch, so that the graph holds the network once.
        outputs = (forward or self.forward)(tf.concat([images, flipped], axis=0) if self.flipped_axes else images)
        boxes, scores = self._unflip(*self.decode(outputs)) if self.flipped_axes else self.decode(outputs)
        if untrained := self._metadata.untrained_classes:
            scores *= [float(name not in untrained) for name in self._metadata.classes]
        if "features" not in outputs:
            return boxes, scores
        return boxes, scores, tf.split(outputs["features"], 2)[0] if self.flipped_axes else outputs["features"]

    def _unflip(self, *both: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean boxes and scores of a batch's first half and its flipped second half."""
        (boxes, flipped_boxes), (scores, flipped_scores) = (tf.split(values, 2) for values in both)
        mirrored = flipped_anchors(self.levels, self.flipped_axes)
        corners = tf.unstack(tf.gather(flipped_boxes, mirrored, axis=1), axis=-1)
        for axis in self.flipped_axes:
            low, high, side = *((1, 3) if axis == ROWS else (0, 2)), self.network.input_shape[axis]
            corners[low], corners[high] = side - corners[high], side - corners[low]
        return (boxes + tf.stack(corners, axis=-1)) / 2, (scores + tf.gather(flipped_scores, mirrored, axis=1)) / 2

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

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "network": keras.saving.serialize_keras_object(self.network),
            "settings": self.config.model_dump(mode="json"),
            "metadata": self.metadata.model_dump(mode="json"),
            "splits": self.splits_json,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        network = keras.saving.deserialize_keras_object(config["network"])
        settings, metadata = parse_config(config["settings"], "Its settings"), Metadata(**config["metadata"])
        detector = cls(network, settings, metadata, name=config["name"])  # type: ignore[call-arg]  # subclasses make the levels
        detector.splits_json = config["splits"]
        return detector
