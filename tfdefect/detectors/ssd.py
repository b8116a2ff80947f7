"""SSD: IoU matching, smooth L1, and focal loss or hard-negative mining."""

from typing import Any

import keras
import tensorflow as tf

from tfdefect.config.ssd import SsdConfig
from tfdefect.detectors.base import Detector, Outputs
from tfdefect.losses import HardNegativeLoss, SmoothL1Loss, SoftmaxFocalLoss
from tfdefect.metadata import Metadata
from tfdefect.models.ssd import build_ssd
from tfdefect.ops.anchors import ssd_levels
from tfdefect.ops.assigners import assign_by_iou
from tfdefect.ops.coder import decode_deltas, encode_deltas
from tfdefect.pipeline.batch import Targets

VARIANCES = (0.1, 0.1, 0.2, 0.2)


class Ssd(Detector):
    build_network = staticmethod(build_ssd)
    loss_names = ("box_loss", "class_loss")

    def __init__(self, network: keras.Model, config: SsdConfig, metadata: Metadata, **kwargs: Any) -> None:
        super().__init__(network, config, metadata, ssd_levels(config.model.anchor_sizes), **kwargs)
        loss = config.loss
        self.class_loss = SoftmaxFocalLoss(loss.alpha, loss.gamma) if loss.focal else HardNegativeLoss()
        self.class_weight = loss.focal_weight if loss.focal else 1.0

    def decode(self, outputs: Outputs) -> tuple[tf.Tensor, tf.Tensor]:
        return decode_deltas(outputs["boxes"] * VARIANCES, self.anchors), tf.nn.softmax(outputs["classes"])[..., 1:]

    def losses(self, outputs: Outputs, targets: Targets, epoch: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        boxes, labels, weights = self.match(targets, assign_by_iou(targets.boxes, targets.valid, self.anchors))
        positive = tf.cast(labels >= 0, tf.float32)
        true_class = tf.one_hot(labels + 1, self.num_classes + 1) * weights[..., None]
        terms = {
            "box_loss": SmoothL1Loss()(encode_deltas(boxes, self.anchors) / VARIANCES, outputs["boxes"], positive),
            "class_loss": self.class_weight * self.class_loss(true_class, outputs["classes"]),
        }
        return terms, tf.reduce_sum(positive)
