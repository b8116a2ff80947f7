"""A dilated convolution that trains quickly."""

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfdefect")
class DilatedConv(keras.layers.Conv2D):
    """In training, one matrix product over shifted copies of the [B,H,W,C] map. It needs stride 1 and "same" padding.

    TensorFlow would cut the map into many tiny padded ones, whose gradient takes three times as long on a CPU. Its
    direct kernel has no gradient on a CPU without oneDNN.
    """

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not training:
            return super().call(inputs)
        (side, _), (rate, _), (_, height, width, channels) = self.kernel_size, self.dilation_rate, inputs.shape
        margin = [side // 2 * rate] * 2
        padded, offsets = tf.pad(inputs, [[0, 0], margin, margin, [0, 0]]), range(0, side * rate, rate)
        taps = [tf.slice(padded, [0, row, column, 0], [-1, height, width, -1]) for row in offsets for column in offsets]
        patches = tf.reshape(tf.concat(taps, axis=-1), [-1, len(taps) * channels])
        outputs = tf.nn.bias_add(tf.matmul(patches, tf.reshape(self.kernel, [-1, self.filters])), self.bias)
        return self.activation(tf.reshape(outputs, [-1, height, width, self.filters]))
