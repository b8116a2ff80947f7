"""Running one image through a network as a batch of two, which avoids the slow convolution that `cpu` describes."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfdefect.layers.attention import SpatialGate


def halve_convolutions(model: keras.Model) -> keras.Model:
    """A model that gives the same outputs, but takes only a batch of one. It shares its layers with `model`."""

    def wrap(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.Function | keras.Sequential):
            return halve_convolutions(layer)
        if isinstance(layer, SpatialGate):
            return InHalves(layer, layer.kernel.shape[0], stride=1)
        if isinstance(layer, keras.layers.Conv2D) and layer.dilation_rate == (1, 1):  # dilation makes its own batch
            return InHalves(layer, layer.kernel_size[0], layer.strides[0])
        return layer

    return keras.models.clone_model(model, clone_function=wrap)


class InHalves(keras.layers.Layer):
    """Applies a convolution to the top and the bottom of a [1,H,W,C] map at once. They overlap by its radius."""

    def __init__(self, convolution: keras.Layer, kernel_height: int, stride: int, **kwargs: Any) -> None:
        super().__init__(name=convolution.name, dtype=convolution.dtype_policy, **kwargs)
        self.convolution, self.radius, self.stride = convolution, kernel_height // 2, stride
        self.built = True

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.convolution.compute_output_shape(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = inputs.shape
        _, out_height, out_width, filters = self.compute_output_shape(tuple(inputs.shape))
        shift = max(0, out_height // 2 - self.radius)  # output rows from the top half's start to the bottom half's
        top = np.arange(height - shift * self.stride)
        halves = tf.gather(tf.reshape(inputs, [height, width, channels]), np.stack([top, top + shift * self.stride]))
        both = tf.reshape(self.convolution(halves), [-1, out_width, filters])
        rows = np.arange(out_height)
        return tf.gather(both, np.where(rows < out_height // 2, rows, rows + out_height - 2 * shift)[None])
