"""CSTD: CIoU, cost-sensitive focal and cost-sensitive confidence losses; score = confidence × class."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfdefect.config.cstd import CstdConfig
from tfdefect.detectors.base import Detector, Outputs
from tfdefect.losses import CIoULoss, CostSensitiveConfidenceLoss, CostSensitiveFocalLoss
from tfdefect.metadata import Metadata
from tfdefect.models.cstd import build_cstd
from tfdefect.ops.anchors import cstd_levels
from tfdefect.ops.assigners import assign_atss, assign_by_iou
from tfdefect.ops.boxes import iou, sizes
from tfdefect.ops.coder import decode_deltas
from tfdefect.ops.xla import either
from tfdefect.pipeline.batch import Targets


class Cstd(Detector):
    build_network = staticmethod(build_cstd)
    loss_names = ("box_loss", "class_loss", "confidence_loss")

    def __init__(self, network: keras.Model, config: CstdConfig, metadata: Metadata, **kwargs: Any) -> None:
        size, loss = metadata.size, config.loss
        super().__init__(network, config, metadata, cstd_levels(size, config.anchor_shapes().tolist()), **kwargs)
        self.settings = loss
        self.class_loss = CostSensitiveFocalLoss(size, loss.gamma, mu=loss.mu, beta=loss.beta, cost=loss.class_cost)
        self.confidence_loss = CostSensitiveConfidenceLoss(size, loss.mu, loss.beta, loss.confidence_cost)

    def decode(self, outputs: Outputs) -> tuple[tf.Tensor, tf.Tensor]:
        boxes = decode_deltas(outputs["boxes"], self.anchors)
        return boxes, tf.sigmoid(outputs["confidence"]) * tf.nn.softmax(outputs["classes"])

    def losses(self, outputs: Outputs, targets: Targets, epoch: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        predicted = decode_deltas(outputs["boxes"], self.anchors)
        boxes, labels, weights = self.match(targets, self._assign(targets, epoch))
        positive = tf.cast(labels >= 0, tf.float32)
        confidence = tf.stop_gradient(iou(boxes, predicted)) if self.settings.confidence_target == "iou" else positive
        true_class = tf.concat([tf.one_hot(labels, self.num_classes), sizes(boxes)], axis=-1)
        true_confidence = tf.concat([confidence[..., None], sizes(boxes)], axis=-1)
        class_loss = self.class_loss(true_class, outputs["classes"])
        confidence_loss = self.confidence_loss(true_confidence, outputs["confidence"], weights)
        terms = {
            "box_loss": self.settings.box_weight * CIoULoss()(boxes, predicted, positive),
            "class_loss": self.settings.class_weight * class_loss,
            "confidence_loss": self.settings.confidence_weight * confidence_loss,
        }
        return terms, tf.reduce_sum(positive)

    def _assign(self, targets: Targets, epoch: tf.Tensor) -> tf.Tensor:
        atss = partial(assign_atss, targets.boxes, targets.valid, self.levels, self.settings.least_side)
        if not self.settings.iou_epochs:
            return atss()
        warm_up = partial(assign_by_iou, targets.boxes, targets.valid, self.anchors)
        return either(epoch < self.settings.iou_epochs, warm_up, atss)
