"""A dilated convolution that trains quickly."""

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfdefect")
class DilatedConv(keras.layers.Conv2D):
    """`keras.layers.Conv2D`, with the same arguments and results, that trains quickly when it is dilated.

    With a bias, an odd square kernel and "same" padding, it trains as one matrix product over shifted maps.
    TensorFlow would cut the map into many tiny padded ones, whose gradient takes three times as long on a CPU. Its
    direct kernel has no gradient on a CPU without oneDNN.
    """

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not (training and self._has_fast_path(inputs)):
            return super().call(inputs)
        (side, _), (rate, _), (_, height, width, channels) = self.kernel_size, self.dilation_rate, inputs.shape
        margin = [side // 2 * rate] * 2
        padded, offsets = tf.pad(inputs, [[0, 0], margin, margin, [0, 0]]), range(0, side * rate, rate)
        taps = [tf.slice(padded, [0, row, column, 0], [-1, height, width, -1]) for row in offsets for column in offsets]
        patches = tf.reshape(tf.concat(taps, axis=-1), [-1, len(taps) * channels])
        outputs = tf.nn.bias_add(tf.matmul(patches, tf.reshape(self.kernel, [-1, self.filters])), self.bias)
        return self.activation(tf.reshape(outputs, [-1, height, width, self.filters]))

    def _has_fast_path(self, inputs: tf.Tensor) -> bool:
        is_plain = self.strides == (1, 1) and self.groups == 1 and self.use_bias and self.data_format == "channels_last"
        is_square = self.kernel_size[0] == self.kernel_size[1] and self.dilation_rate[0] == self.dilation_rate[1]
        pads_evenly = self.padding == "same" and self.kernel_size[0] % 2 == 1
        return is_plain and is_square and pads_evenly and inputs.shape.rank == 4 and inputs.shape[1:].is_fully_defined()
