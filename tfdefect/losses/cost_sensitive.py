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
    """CSTD's weight of a box: φ = 1 + sigmoid(D_image / (μ·D_box) − β), where D is a diagonal.

    Args:
        box_sizes: [...,2] widths and heights in input pixels.
        image_size: The input's height and width.
        mu: μ. A larger one confines the extra weight to smaller boxes.
        beta: β. A larger one lowers every weight.

    Returns:
        [...] weights from 1 to 2; 1 for an empty box.
    """
    diagonal = tf.norm(box_sizes, axis=-1)
    cost = tf.sigmoid(math.hypot(*image_size) / (mu * tf.maximum(diagonal, 1e-6)) - beta)
    return 1 + tf.where(diagonal > 0, cost, 0.0)


class CostSensitiveLoss(SummedLoss):
    """The base class of the losses that `cost_factor` weights."""

    config_keys: ClassVar[tuple[str, ...]] = ("image_size", "mu", "beta", "cost")

    def __init__(
        self, image_size: tuple[int, int], mu: float = 5.0, beta: float = 4.0, cost: bool = True, **kwargs: Any
    ) -> None:
        if mu <= 0:
            raise ValueError(f"mu must be positive, not {mu}; cost=False switches the factor off")
        super().__init__(**kwargs)
        self.image_size = image_size[0], image_size[1]  # a saved model gives a list
        self.mu, self.beta, self.cost = mu, beta, cost

    def _cost_factor(self, y_true: tf.Tensor) -> tf.Tensor | float:
        return cost_factor(y_true[..., -2:], self.image_size, self.mu, self.beta) if self.cost else 1.0


@keras.saving.register_keras_serializable("tfdefect")
class CostSensitiveFocalLoss(CostSensitiveLoss):
    """−φ(1−p)^γ log p. `y_true` is [...,K+2], starting with a one-hot class or zeros; `y_pred` is [...,K] logits.

    Args:
        image_size: The input's height and width.
        gamma: The focusing exponent.
        **kwargs: `mu`, `beta` and `cost`, as for `CostSensitiveConfidenceLoss`.
    """

    config_keys = (*CostSensitiveLoss.config_keys, "gamma")

    def __init__(self, image_size: tuple[int, int], gamma: float = 2.0, **kwargs: Any) -> None:
        super().__init__(image_size, **kwargs)
        self.gamma = gamma

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return self._cost_factor(y_true) * focal_term(y_true[..., :-2], y_pred, self.gamma)


@keras.saving.register_keras_serializable("tfdefect")
class CostSensitiveConfidenceLoss(CostSensitiveLoss):
    """φ × binary cross-entropy. `y_true` is [...,3], starting with the target; `y_pred` is [...,1] logits.

    Args:
        image_size, mu, beta: As for `cost_factor`, which gives φ.
        cost: False makes φ 1, as in the paper's ablations.
    """

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return self._cost_factor(y_true) * tf.nn.sigmoid_cross_entropy_with_logits(y_true[..., 0], y_pred[..., 0])
