"""Losses on where a box is. Mask the background with `sample_weight`."""

import keras
import tensorflow as tf

from tfdefect.losses.base import SummedLoss
from tfdefect.ops.boxes import complete_iou


@keras.saving.register_keras_serializable("tfdefect")
class CIoULoss(SummedLoss):
    """1 − complete IoU (Zheng et al. 2020). `y_true` and `y_pred` are [...,4] xyxy boxes in pixels."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return 1 - complete_iou(y_true, y_pred)


@keras.saving.register_keras_serializable("tfdefect")
class SmoothL1Loss(SummedLoss):
    """Smooth L1, summed over the last axis. `y_true` and `y_pred` are [...,4], as from `ops.encode_deltas`."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        error = tf.abs(y_true - y_pred)
        return tf.reduce_sum(tf.where(error < 1, 0.5 * tf.square(error), error - 0.5), axis=-1)
