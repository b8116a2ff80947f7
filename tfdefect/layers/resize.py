"""Resizing of feature maps."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable("tfdefect")
class BilinearResize(keras.layers.Layer):
    """[B,h,w,C] → [B,side,side,C] with half-pixel centres.

    Written as two matrix products, which XLA differentiates in any precision; it does not for TensorFlow's resize.
    """

    def __init__(self, side: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side = side

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = inputs.shape
        rows = tf.matmul(self._weights_from(height, inputs.dtype), tf.reshape(inputs, [-1, height, width * channels]))
        both = tf.matmul(self._weights_from(width, inputs.dtype), tf.reshape(rows, [-1, width, channels]))
        return tf.reshape(both, [-1, self.side, self.side, channels])

    def _weights_from(self, length: int, dtype: tf.DType) -> tf.Tensor:
        positions = np.clip((np.arange(self.side) + 0.5) * length / self.side - 0.5, 0, length - 1)
        return tf.cast(np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(length))).astype(np.float32), dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "side": self.side}
