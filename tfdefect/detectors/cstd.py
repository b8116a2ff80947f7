"""CSTD: CIoU, cost-sensitive focal and cost-sensitive confidence losses; score = confidence × class."""

from __future__ import annotations

import keras
import tensorflow as tf

from tfdefect.config import CstdConfig
from tfdefect.detectors.base import Detector, Outputs
from tfdefect.losses import CIoULoss, CostSensitiveConfidenceLoss, CostSensitiveFocalLoss, DistributionLoss
from tfdefect.ops.anchors import CSTD_PAPER_SHAPES, CSTD_STRIDES, cstd_levels
from tfdefect.ops.assigners import assign_atss, assign_by_iou, assign_task_aligned
from tfdefect.ops.boxes import iou, sizes
from tfdefect.ops.coder import decode_deltas, decode_distances, encode_distances
from tfdefect.pipeline.batch import Targets

DISTRIBUTION_WEIGHT = 0.2  # beside CIoU's 1


class Cstd(Detector):
    """The paper's detector, with three anchors a cell; or, with `model.boxes=distribution`, with none."""

    loss_names = ("box_loss", "class_loss", "confidence_loss")

    def __init__(self, network: keras.Model, classes: int, config: CstdConfig) -> None:
        size, loss = network.input_shape[1:3], config.loss
        self.settings, self.anchored = loss, config.model.boxes == "anchors"
        cells = [(stride, stride) for stride in CSTD_STRIDES]
        shapes = (config.model.anchors or CSTD_PAPER_SHAPES) if self.anchored else cells
        super().__init__(network, classes, cstd_levels(size, shapes))
        self.class_loss = CostSensitiveFocalLoss(size, loss.gamma, mu=loss.mu, beta=loss.beta, cost=loss.class_cost)
        self.confidence_loss = CostSensitiveConfidenceLoss(size, loss.mu, loss.beta, loss.confidence_cost)

    def decode(self, outputs: Outputs) -> tuple[tf.Tensor, tf.Tensor]:
        boxes = (decode_deltas if self.anchored else decode_distances)(outputs["boxes"], self.anchors)
        return boxes, tf.sigmoid(outputs["confidence"]) * tf.nn.softmax(outputs["classes"])

    def losses(self, outputs: Outputs, targets: Targets, epoch: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        predicted, scores = self.decode(outputs)
        if self.anchored:
            boxes, labels, counted = self.match(targets, self._assign_anchors(targets, epoch))
            weights = confidence = tf.cast(labels >= 0, tf.float32)
            if self.settings.confidence_target == "iou":
                confidence = tf.stop_gradient(iou(boxes, predicted))
            box_loss = CIoULoss()(boxes, predicted, weights)
        else:
            class_scores = tf.gather(tf.transpose(scores, [0, 2, 1]), targets.labels, batch_dims=1)
            matched, confidence = assign_task_aligned(
                targets.boxes, targets.valid, self.anchors, tf.stop_gradient(predicted), tf.stop_gradient(class_scores)
            )
            boxes, labels, counted = self.match(targets, matched)
            weights = confidence
            spread = DistributionLoss()(encode_distances(boxes, self.anchors), outputs["boxes"], weights)
            box_loss = CIoULoss()(boxes, predicted, weights) + DISTRIBUTION_WEIGHT * spread

        true_class = tf.concat([tf.one_hot(labels, self.classes), sizes(boxes)], axis=-1)
        true_confidence = tf.concat([confidence[..., None], sizes(boxes)], axis=-1)
        class_loss = self.class_loss(true_class, outputs["classes"], weights)
        confidence_loss = self.confidence_loss(true_confidence, outputs["confidence"], counted)
        terms = {
            "box_loss": self.settings.box_weight * box_loss,
            "class_loss": self.settings.class_weight * class_loss,
            "confidence_loss": self.settings.confidence_weight * confidence_loss,
        }
        return terms, tf.reduce_sum(weights)

    def _assign_anchors(self, targets: Targets, epoch: tf.Tensor) -> tf.Tensor:
        matched = assign_atss(targets.boxes, targets.valid, self.levels)
        if not self.settings.iou_epochs:
            return matched
        warm_up = assign_by_iou(targets.boxes, targets.valid, self.anchors)
        return tf.where(epoch < self.settings.iou_epochs, warm_up, matched)
