"""Attention gates. Each returns weights between 0 and 1, for the caller to multiply its input by."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfdefect")
class ChannelGate(keras.layers.Layer):
    """Channel attention: [B,H,W,C] → weights [B,1,1,C], from the map's average through an MLP.

    Args:
        ratio: The MLP has C / `ratio` hidden units.
        use_max: Whether the map's maximum goes through the MLP too, as in CBAM.
    """

    def __init__(self, ratio: int = 16, use_max: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio, self.use_max = ratio, use_max

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        hidden = max(1, channels // self.ratio)
        self.squeeze_kernel = self.add_weight(name="squeeze_kernel", shape=(channels, hidden))
        self.excite_kernel = self.add_weight(name="excite_kernel", shape=(hidden, channels))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.relu(tf.matmul(tf.reduce_mean(inputs, axis=(1, 2)), self.squeeze_kernel))
        if self.use_max:
            hidden += tf.nn.relu(tf.matmul(tf.reduce_max(inputs, axis=(1, 2)), self.squeeze_kernel))
        return tf.reshape(tf.sigmoid(tf.matmul(hidden, self.excite_kernel)), [-1, 1, 1, inputs.shape[-1]])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "ratio": self.ratio, "use_max": self.use_max}


@keras.saving.register_keras_serializable("tfdefect")
class SpatialGate(keras.layers.Layer):
    """Spatial attention: [B,H,W,C] → weights [B,H,W,1], by a 7×7 convolution over each position's mean and maximum."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(name="kernel", shape=(7, 7, 2, 1))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*input_shape[:3], 1)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        pooled = tf.stack([tf.reduce_mean(inputs, axis=-1), tf.reduce_max(inputs, axis=-1)], axis=-1)
        return tf.sigmoid(tf.nn.conv2d(pooled, self.kernel, strides=1, padding="SAME"))


def attention_block(features: keras.KerasTensor, name: str, use_max: bool) -> keras.KerasTensor:
    """Channel attention, then spatial attention. With `use_max` this is CBAM (Woo et al. 2018)."""
    for gate in (ChannelGate(use_max=use_max, name=f"{name}_channel"), SpatialGate(name=f"{name}_spatial")):
        features = keras.layers.Multiply(name=f"{gate.name}_applied")([features, gate(features)])
    return features
