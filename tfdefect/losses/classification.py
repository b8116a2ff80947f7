"""SSD's class losses. An anchor whose `y_true` is all zeros is ignored."""

from typing import Any

import keras
import tensorflow as tf

from tfdefect.losses.base import SummedLoss


def focal_term(one_hot: tf.Tensor, class_logits: tf.Tensor, gamma: float) -> tf.Tensor:
    """−(1−p)^γ log p, where p is the softmax probability of the true class."""
    log_p = tf.reduce_sum(one_hot * tf.nn.log_softmax(class_logits), axis=-1)
    return -(tf.maximum(1 - tf.exp(log_p), 1e-12) ** gamma) * log_p  # at 0, γ < 1 has no finite gradient


@keras.saving.register_keras_serializable("tfdefect")
class SoftmaxFocalLoss(SummedLoss):
    """Focal loss, −α(1−p)^γ log p. `y_true` is one-hot [B,A,K+1], background first, and `y_pred` its class logits.

    Args:
        alpha: The weight of objects. That of background is 1 − `alpha`.
        gamma: The focusing exponent.
    """

    config_keys = ("alpha", "gamma")

    def __init__(self, alpha: float = 0.25, gamma: float = 2.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha, self.gamma = alpha, gamma

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        alpha = tf.where(y_true[..., 0] > 0, tf.constant(1 - self.alpha, self.dtype), self.alpha)
        return alpha * focal_term(y_true, y_pred, self.gamma)


@keras.saving.register_keras_serializable("tfdefect")
class HardNegativeLoss(SummedLoss):
    """Cross-entropy with hard-negative mining. `y_true` and `y_pred` are as for `SoftmaxFocalLoss`.

    Args:
        ratio: Negatives kept for each positive of an image. One without positives counts as having one.
    """

    config_keys = ("ratio",)

    def __init__(self, ratio: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio = ratio

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        entropy = -tf.reduce_sum(y_true * tf.nn.log_softmax(y_pred), axis=-1)
        background, positive = y_true[..., 0], tf.reduce_sum(y_true[..., 1:], axis=-1)
        rank = tf.argsort(tf.argsort(-entropy * background, axis=-1), axis=-1)
        num_negatives = self.ratio * tf.maximum(tf.reduce_sum(positive, axis=-1, keepdims=True), 1)
        return entropy * (positive + background * tf.cast(tf.cast(rank, self.dtype) < num_negatives, self.dtype))
