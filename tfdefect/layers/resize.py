"""Resizing of feature maps."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable("tfdefect")
class BilinearResize(keras.layers.Layer):
    """Resizes a [B,H,W,C] map of known height and width to [B,side,side,C], with half-pixel centres.

    Written as two matrix products, which XLA differentiates in any precision; it does not for TensorFlow's resize.

    Args:
        side: The output's height and width.
    """

    def __init__(self, side: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side = side

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = inputs.shape
        features = tf.reshape(tf.cast(inputs, self.compute_dtype), [-1, height, width * channels])
        features = tf.reshape(tf.matmul(self._interpolation_matrix(height), features), [-1, width, channels])
        return tf.reshape(tf.matmul(self._interpolation_matrix(width), features), [-1, self.side, self.side, channels])

    def _interpolation_matrix(self, length: int) -> tf.Tensor:
        positions = np.clip((np.arange(self.side) + 0.5) * length / self.side - 0.5, 0, length - 1)
        weights = np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(length)))
        return tf.cast(weights.astype(np.float32), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "side": self.side}
