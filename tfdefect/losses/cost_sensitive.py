"""CSTD's losses, which count a small object's errors up to twice.

The last two entries of `y_true` are the matched box's width and height in input pixels: zero for background.
"""

import math
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tfdefect.losses.base import SummedLoss
from tfdefect.losses.classification import focal_term


def cost_factor(box_sizes: tf.Tensor, image_size: tuple[int, int], mu: float = 5.0, beta: float = 4.0) -> tf.Tensor:
    """φ = 1 + sigmoid(D_image / (μ·D_box) − β) for [...,2] box sizes, where D is a diagonal; 1 for an empty box."""
    diagonal = tf.norm(box_sizes, axis=-1)
    cost = tf.sigmoid(math.hypot(*image_size) / (mu * tf.maximum(diagonal, 1e-6)) - beta)
    return 1 + tf.where(diagonal > 0, cost, 0.0)


class CostSensitiveLoss(SummedLoss):
    """Weights a loss by φ. With `cost=False` the weight is 1: the paper's plain ablations."""

    settings: ClassVar[tuple[str, ...]] = ("image_size", "mu", "beta", "cost")

    def __init__(
        self, image_size: tuple[int, int], mu: float = 5.0, beta: float = 4.0, cost: bool = True, **kwargs: Any
    ) -> None:
        if mu <= 0:
            raise ValueError(f"mu must be positive, not {mu}; cost=False switches the factor off")
        super().__init__(**kwargs)
        self.image_size, self.mu, self.beta, self.cost = image_size, mu, beta, cost

    def weight(self, y_true: tf.Tensor) -> tf.Tensor | float:
        return cost_factor(y_true[..., -2:], self.image_size, self.mu, self.beta) if self.cost else 1.0


@keras.saving.register_keras_serializable("tfdefect")
class CostSensitiveFocalLoss(CostSensitiveLoss):
    """−φ(1−p)^γ log p. `y_true` is [...,K+2], starting with a one-hot class or zeros; `y_pred` is [...,K] logits."""

    settings = (*CostSensitiveLoss.settings, "gamma")

    def __init__(self, image_size: tuple[int, int], gamma: float = 2.0, **kwargs: Any) -> None:
        super().__init__(image_size, **kwargs)
        self.gamma = gamma

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return self.weight(y_true) * focal_term(y_true[..., :-2], y_pred, self.gamma)


@keras.saving.register_keras_serializable("tfdefect")
class CostSensitiveConfidenceLoss(CostSensitiveLoss):
    """φ × binary cross-entropy. `y_true` is [...,3], starting with the target; `y_pred` is [...,1] logits."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return self.weight(y_true) * tf.nn.sigmoid_cross_entropy_with_logits(y_true[..., 0], y_pred[..., 0])
