"""Attention gates. Each returns weights for the caller to multiply its input by."""

from typing import Any

import keras
import tensorflow as tf

from tfdefect.config.sections import Gates

# The weights are offset + scale · sigmoid(logits).
_OFFSETS_AND_SCALES: dict[Gates, tuple[float, float]] = {"sigmoid": (0, 1), "identity": (0, 2), "residual": (1, 1)}


class _Gate(keras.layers.Layer):
    def __init__(self, form: Gates = "sigmoid", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if form not in _OFFSETS_AND_SCALES:
            raise ValueError(f"form is one of {', '.join(_OFFSETS_AND_SCALES)}, not {form!r}")
        self.form = form
        # A random last kernel is a random mask, which a short run does not unlearn.
        self._last_initializer = "glorot_uniform" if form == "sigmoid" else "zeros"

    def _activate(self, logits: tf.Tensor) -> tf.Tensor:
        offset, scale = _OFFSETS_AND_SCALES[self.form]
        weights = tf.sigmoid(logits)
        weights = weights if scale == 1 else scale * weights
        return offset + weights if offset else weights

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "form": self.form}


@keras.saving.register_keras_serializable("tfdefect")
class ChannelGate(_Gate):
    """Channel attention: [B,H,W,C] → weights [B,1,1,C], from the map's average through an MLP.

    Args:
        ratio: The MLP has C / `ratio` hidden units.
        use_max: Whether the map's maximum goes through the MLP too, as in CBAM.
        form: `sigmoid` gives σ, from random kernels. `identity` gives 2σ and `residual` 1 + σ, and both start uniform.
    """

    def __init__(self, ratio: int = 16, use_max: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio, self.use_max = ratio, use_max

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        hidden = max(1, channels // self.ratio)
        self.squeeze_kernel = self.add_weight(name="squeeze_kernel", shape=(channels, hidden))
        self.excite_kernel = self.add_weight(
            name="excite_kernel", shape=(hidden, channels), initializer=self._last_initializer
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.relu(tf.matmul(tf.reduce_mean(inputs, axis=(1, 2)), self.squeeze_kernel))
        if self.use_max:
            hidden += tf.nn.relu(tf.matmul(tf.reduce_max(inputs, axis=(1, 2)), self.squeeze_kernel))
        return tf.reshape(self._activate(tf.matmul(hidden, self.excite_kernel)), [-1, 1, 1, inputs.shape[-1]])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "ratio": self.ratio, "use_max": self.use_max}


@keras.saving.register_keras_serializable("tfdefect")
class SpatialGate(_Gate):
    """Spatial attention: [B,H,W,C] → weights [B,H,W,1], by a 7×7 convolution over each position's mean and maximum.

    Args:
        form: As for `ChannelGate`.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(name="kernel", shape=(7, 7, 2, 1), initializer=self._last_initializer)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*input_shape[:3], 1)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        pooled = tf.stack([tf.reduce_mean(inputs, axis=-1), tf.reduce_max(inputs, axis=-1)], axis=-1)
        return self._activate(tf.nn.conv2d(pooled, self.kernel, strides=1, padding="SAME"))


def attention_block(features: keras.KerasTensor, name: str, use_max: bool, form: Gates) -> keras.KerasTensor:
    """Channel attention, then spatial attention. With `use_max` this is CBAM (Woo et al. 2018)."""
    channel = ChannelGate(use_max=use_max, form=form, name=f"{name}_channel")
    for gate in (channel, SpatialGate(form, name=f"{name}_spatial")):
        features = keras.layers.Multiply(name=f"{gate.name}_applied")([features, gate(features)])
    return features
