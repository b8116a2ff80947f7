"""A depthwise convolution that stays fast under XLA."""

import keras
import tensorflow as tf

from tfdefect.ops.xla import compiling_with_xla


@keras.saving.register_keras_serializable("tfdefect")
class DepthwiseConv(keras.layers.DepthwiseConv2D):
    """`keras.layers.DepthwiseConv2D`, with the same arguments and results, that trains quickly under XLA.

    XLA would hand cuDNN a grouped convolution, whose gradient is many times slower (tensorflow/tensorflow#59772).
    So in tfdefect's compiled steps a plain one without bias is a sum of shifted maps, which fuses into one kernel.
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not (compiling_with_xla() and self._has_fast_path(inputs)):
            return super().call(inputs)
        (side, _), (stride, _) = self.kernel_size, self.strides
        margin = [side // 2] * 2 if self.padding == "same" else [0, 0]
        padded = tf.cast(tf.pad(inputs, [[0, 0], margin, margin, [0, 0]]), tf.float32)
        height, width = padded.shape[1] - side + 1, padded.shape[2] - side + 1
        taps = tf.unstack(tf.reshape(tf.cast(self.kernel, tf.float32), [side * side, -1]))
        shifts = [(row, column) for row in range(side) for column in range(side)]
        terms = [
            padded[:, row : row + height : stride, column : column + width : stride] * tap
            for (row, column), tap in zip(shifts, taps, strict=True)
        ]
        return self.activation(tf.cast(tf.add_n(terms), inputs.dtype))

    def _has_fast_path(self, inputs: tf.Tensor) -> bool:
        is_plain = self.depth_multiplier == 1 and self.dilation_rate == (1, 1) and not self.use_bias
        is_square = self.kernel_size[0] == self.kernel_size[1] and self.strides[0] == self.strides[1]
        pads_evenly = self.padding == "valid" or (self.strides == (1, 1) and self.kernel_size[0] % 2 == 1)
        is_static_map = self.data_format == "channels_last" and inputs.shape[1:].is_fully_defined()
        fits_float32 = inputs.dtype in (tf.float32, tf.float16, tf.bfloat16)
        return is_plain and is_square and pads_evenly and is_static_map and fits_float32
