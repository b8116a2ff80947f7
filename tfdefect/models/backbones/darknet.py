"""Darknet53 (Redmon and Farhadi, 2018), and a slim, shallow version of it that trains quickly on a CPU."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tfdefect.models.backbones.blocks import conv_norm


@keras.saving.register_keras_serializable("tfdefect")
def darknet_leaky_relu(inputs: tf.Tensor) -> tf.Tensor:
    """Leaky ReLU with Darknet's slope of 0.1; the slope of Keras's named one is 0.2."""
    return tf.nn.leaky_relu(inputs, alpha=0.1)


def darknet53(images: keras.KerasTensor) -> list[keras.KerasTensor]:
    """Maps of 256, 512 and 1,024 channels at strides 8, 16 and 32."""
    stem = _conv(images, "darknet53_stem_conv1", 32, kernel=3)
    return _stages(stem, "darknet53", widths=(64, 128, 256, 512, 1024), depths=(1, 2, 8, 8, 4))


def tiny(images: keras.KerasTensor) -> list[keras.KerasTensor]:
    """Maps of 64, 96 and 128 channels at strides 8, 16 and 32. It has no convolution at full resolution."""
    return _stages(images, "tiny", widths=(16, 32, 64, 96, 128), depths=(0, 0, 1, 1, 1))


def _stages(
    features: keras.KerasTensor, prefix: str, widths: Sequence[int], depths: Sequence[int]
) -> list[keras.KerasTensor]:
    maps = []
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        features = _conv(features, f"{prefix}_stages_{stage}_conv_down", width, kernel=3, stride=2)
        for index in range(depth):
            name = f"{prefix}_stages_{stage}_blocks_{index}"
            residual = _conv(features, f"{name}_conv1", width // 2, kernel=1)
            residual = _conv(residual, f"{name}_conv2", width, kernel=3)
            features = keras.layers.Add(name=f"{name}_add")([features, residual])
        maps.append(features)
    return maps[-3:]


def _conv(features: keras.KerasTensor, name: str, filters: int, kernel: int, stride: int = 1) -> keras.KerasTensor:
    return conv_norm(features, f"{name}_conv", f"{name}_bn", filters, kernel, stride, darknet_leaky_relu)
