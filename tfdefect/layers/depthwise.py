"""A depthwise convolution that stays fast under XLA."""

import keras
import tensorflow as tf

from tfdefect.ops.xla import compiling_with_xla


@keras.saving.register_keras_serializable("tfdefect")
class DepthwiseConv(keras.layers.DepthwiseConv2D):
    """Under XLA, a sum of shifted copies of the [B,H,W,C] map, which fuses into one kernel.

    XLA would hand cuDNN a grouped convolution, whose gradient is many times slower (tensorflow/tensorflow#59772).
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        (side, _), (stride, _) = self.kernel_size, self.strides
        plain = self.depth_multiplier == 1 and not self.use_bias and (stride == 1 or self.padding == "valid")
        if not plain or not compiling_with_xla():
            return super().call(inputs)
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
