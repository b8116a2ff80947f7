"""The convolution block that the batch-normalised backbones share."""

from collections.abc import Callable

import keras

from tfdefect.layers.depthwise import DepthwiseConv
from tfdefect.layers.norm import BatchNorm


def conv_norm(
    features: keras.KerasTensor,
    conv_name: str,
    norm_name: str,
    filters: int | None,
    kernel: int = 1,
    stride: int = 1,
    activation: str | Callable | None = "relu",
) -> keras.KerasTensor:
    """Convolution, batch norm and activation of a [B,H,W,C] map. `filters=None` makes the convolution depthwise."""
    if stride > 1 and kernel > 1:
        # The weights were trained with equal padding on every side; "same" would shift a strided map by a pixel.
        features = keras.layers.ZeroPadding2D(kernel // 2, name=f"{conv_name}_pad")(features)
    options = {"strides": stride, "padding": "same" if stride == 1 else "valid", "use_bias": False, "name": conv_name}
    if filters is None:
        features = DepthwiseConv(kernel, **options)(features)
    else:
        features = keras.layers.Conv2D(filters, kernel, **options)(features)
    features = BatchNorm(name=norm_name)(features)
    return keras.layers.Activation(activation, name=f"{norm_name}_act")(features) if activation else features
