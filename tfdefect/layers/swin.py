"""The layers of the Swin Transformer. No tensor has more than four axes, which every export runtime supports."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_MASKED_LOGIT = -100.0


@keras.saving.register_keras_serializable("tfdefect")
def erf_gelu(inputs: tf.Tensor) -> tf.Tensor:
    """Exact GELU. TensorFlow's own goes through `Erfc`, which ONNX lacks."""
    return 0.5 * inputs * (1.0 + tf.math.erf(inputs * math.sqrt(0.5)))


@keras.saving.register_keras_serializable("tfdefect")
class LayerNorm(keras.layers.LayerNormalization):
    """`keras.layers.LayerNormalization` in fewer operations. Swin-T has 31 of these to compile.

    Args:
        epsilon: Added to the variance.
        **kwargs: Keras's other arguments. Other axes than the last, or no centre or scale, take Keras's path.
    """

    def __init__(self, *, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(epsilon=epsilon, **kwargs)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        is_last_axis = self.axis == [inputs.shape.rank - 1]
        if not is_last_axis or self.gamma is None or self.beta is None or self.variable_dtype != "float32":
            return super().call(inputs)
        features = tf.cast(inputs, tf.float32)
        centred = features - tf.reduce_mean(features, axis=-1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
        return tf.cast(centred * tf.math.rsqrt(variance + self.epsilon) * self.gamma + self.beta, self.compute_dtype)


@keras.saving.register_keras_serializable("tfdefect")
class PatchMerge(keras.layers.Layer):
    """Stacks each 2×2 patch column by column: [B,H,W,C] to [B,H/2,W/2,4C]. H and W are known and even."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        output_shape = self.compute_output_shape(inputs.shape)
        row_pairs = tf.transpose(tf.reshape(inputs, (-1, 2, *inputs.shape[2:])), (0, 2, 1, 3))
        return tf.reshape(row_pairs, (-1, *output_shape[1:]))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        batch, height, width, channels = input_shape
        if any(side is None or side % 2 for side in (height, width)):
            raise ValueError(f"PatchMerge needs an even height and width, not {height} and {width}.")
        return batch, height // 2, width // 2, 4 * channels


@keras.saving.register_keras_serializable("tfdefect")
class WindowAttention(keras.layers.Layer):
    """Multi-head self-attention within square windows of a [B,H,W,C] map, with a relative position bias.

    The map is padded to a multiple of the window, shifted by half a window if `shifted`, attended under the mask of
    the padded size, shifted back and cropped. An axis that one window covers is not shifted. H and W are known.

    Args:
        heads: The number of attention heads, which divides C.
        window: A window's side, in positions.
        shifted: Whether the windows are shifted.
    """

    def __init__(self, heads: int, window: int = 7, shifted: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.window, self.shifted = heads, window, shifted

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels, offsets = input_shape[-1], (2 * self.window - 1) ** 2
        if channels % self.heads:
            raise ValueError(f"{self.heads} heads cannot share {channels} channels equally.")
        self.qkv_kernel = self.add_weight(name="qkv_kernel", shape=(channels, 3 * channels))
        self.qkv_bias = self.add_weight(name="qkv_bias", shape=(3 * channels,), initializer="zeros")
        self.output_kernel = self.add_weight(name="output_kernel", shape=(channels, channels))
        self.output_bias = self.add_weight(name="output_bias", shape=(channels,), initializer="zeros")
        self.position_bias = self.add_weight(
            name="position_bias", shape=(offsets, self.heads), initializer="zeros", autocast=False
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        _, height, width, _ = inputs.shape
        padded_height, padded_width = (side + -side % self.window for side in (height, width))
        down, right = (self.window // 2 if self.shifted and side > self.window else 0 for side in (height, width))
        features = tf.pad(inputs, ((0, 0), (0, padded_height - height), (0, padded_width - width), (0, 0)))
        features = _roll(features, down, right)
        mask = shift_mask((padded_height, padded_width), self.window, (down, right)) if down or right else None
        windows = self._attend(self._partition_windows(features), mask)
        features = _roll(self._merge_windows(windows, padded_height, padded_width), -down, -right)
        return tf.slice(features, [0] * 4, [-1, height, width, -1])  # indexing has a far slower gradient on a CPU

    def _partition_windows(self, features: tf.Tensor) -> tf.Tensor:
        """[B,H,W,C] to [tokens,C], window after window."""
        _, _, width, channels = features.shape
        strips = tf.reshape(features, (-1, self.window, width // self.window, self.window * channels))
        return tf.reshape(tf.transpose(strips, (0, 2, 1, 3)), (-1, channels))

    def _merge_windows(self, tokens: tf.Tensor, height: int, width: int) -> tf.Tensor:
        channels = tokens.shape[-1]
        strips = tf.reshape(tokens, (-1, width // self.window, self.window, self.window * channels))
        return tf.reshape(tf.transpose(strips, (0, 2, 1, 3)), (-1, height, width, channels))

    def _attend(self, tokens: tf.Tensor, mask: np.ndarray | None) -> tf.Tensor:
        channels, area = tokens.shape[-1], self.window**2
        head_dim = channels // self.heads
        qkv = tf.reshape(tf.matmul(tokens, self.qkv_kernel) + self.qkv_bias, (-1, area, 3 * self.heads, head_dim))
        query, key, value = tf.split(tf.transpose(qkv, (0, 2, 1, 3)), 3, axis=1)
        # Gathering along the second axis gives a dense gradient, where the first would give `IndexedSlices`.
        bias = tf.gather(tf.transpose(self.position_bias), relative_position_index(self.window), axis=1)
        logits = tf.matmul(query * head_dim**-0.5, key, transpose_b=True) + tf.cast(bias, tokens.dtype)
        if mask is not None:
            by_window = tf.reshape(logits, (-1, len(mask), self.heads, area * area))
            penalty = tf.constant(_MASKED_LOGIT * mask.reshape(len(mask), 1, -1), tokens.dtype)
            logits = tf.reshape(by_window + penalty, (-1, self.heads, area, area))
        attended = tf.transpose(tf.matmul(tf.nn.softmax(logits), value), (0, 2, 1, 3))
        return tf.matmul(tf.reshape(attended, (-1, channels)), self.output_kernel) + self.output_bias

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads, "window": self.window, "shifted": self.shifted}


def relative_position_index(window: int) -> np.ndarray:
    """[area,area] int32: the row of the position table for each pair of a window's tokens."""
    rows, columns = np.divmod(np.arange(window**2, dtype=np.int32), window)
    return (rows[:, None] - rows + window - 1) * (2 * window - 1) + (columns[:, None] - columns + window - 1)


def shift_mask(size: tuple[int, int], window: int, shift: tuple[int, int]) -> np.ndarray:
    """[windows,area,area] bool: pairs of tokens that share a window only because the shift wrapped one around."""
    wrapped_rows, wrapped_columns = (np.arange(side) >= side - step for side, step in zip(size, shift, strict=True))
    regions = 2 * wrapped_rows[:, None] + wrapped_columns
    regions = regions.reshape(size[0] // window, window, -1, window).swapaxes(1, 2).reshape(-1, window**2)
    return regions[:, :, None] != regions[:, None, :]


def _roll(features: tf.Tensor, rows: int, columns: int) -> tf.Tensor:
    """Moves the first rows and columns to the end; negative counts undo it. LiteRT has no `Roll`."""
    for axis, count in ((1, rows), (2, columns)):
        if count:
            side = features.shape[axis]
            features = tf.concat(tf.split(features, (count % side, -count % side), axis)[::-1], axis)
    return features
