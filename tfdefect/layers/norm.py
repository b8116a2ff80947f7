"""Normalisation layers."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfdefect")
class BatchNorm(keras.layers.BatchNormalization):
    """`keras.layers.BatchNormalization` that trains [B,H,W,C] maps through TensorFlow's fused kernel.

    Keras builds it from a dozen element-wise passes, which cost more than a small network's convolutions on a CPU.
    The fused path tracks the unbiased variance, as PyTorch does, and keeps a non-finite batch out of its statistics.

    Args:
        momentum: Of the moving statistics. The default suits runs of a few thousand steps.
        epsilon: Added to the variance.
        **kwargs: Keras's other arguments. Those that the fused kernel lacks take Keras's path, as a mask does.
    """

    def __init__(self, *, momentum: float = 0.95, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(momentum=momentum, epsilon=epsilon, **kwargs)

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: tf.Tensor | None = None) -> tf.Tensor:
        if mask is not None or not self._has_fast_path(inputs):
            return super().call(inputs, training=training, mask=mask)
        gamma, beta = tf.convert_to_tensor(self.gamma), tf.convert_to_tensor(self.beta)
        if not (training and self.trainable):
            scale = gamma * tf.math.rsqrt(self.moving_variance + self.epsilon)
            return inputs * tf.cast(scale, inputs.dtype) + tf.cast(beta - self.moving_mean * scale, inputs.dtype)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(inputs, gamma, beta, epsilon=self.epsilon)
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            change = (1 - self.momentum) * (value - moving)
            moving.assign(moving + tf.where(tf.math.is_finite(change), change, 0.0))
        return outputs

    def _has_fast_path(self, inputs: tf.Tensor) -> bool:
        is_plain = self.center and self.scale and not self.synchronized and not self.renorm
        has_dtypes = self.variable_dtype == "float32" and inputs.dtype == self.compute_dtype
        return is_plain and has_dtypes and inputs.shape.rank == 4 and self.axis in (-1, 3)


@keras.saving.register_keras_serializable("tfdefect")
class L2Norm(keras.layers.Layer):
    """Scales each position of a [B,H,W,C] map to unit length, then each channel by a learned factor.

    Args:
        initial_scale: Each channel's factor before training.
    """

    def __init__(self, initial_scale: float = 20.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.initial_scale = initial_scale

    def build(self, input_shape: tuple[int, ...]) -> None:
        initializer = keras.initializers.Constant(self.initial_scale)
        self.scale = self.add_weight(name="scale", shape=input_shape[-1:], initializer=initializer, autocast=False)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        features = tf.cast(inputs, "float64" if self.dtype == "float64" else "float32")  # the squares overflow float16
        inverse_length = tf.math.rsqrt(tf.reduce_sum(tf.square(features), -1, keepdims=True) + 1e-6)
        return tf.cast(features * inverse_length * tf.cast(self.scale, features.dtype), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "initial_scale": self.initial_scale}
