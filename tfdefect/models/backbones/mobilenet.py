"""MobileNetV4-conv-small (Qin et al., 2024), without its last, 960-wide convolution."""

import keras

from tfdefect.models.backbones.blocks import conv_norm

_CONV_STAGES = ((32, 32), (96, 64))  # filters of the strided 3×3 and of the 1×1 after it
_BOTTLENECK_STAGES = (  # filters, and each block's start kernel, middle kernel and expansion
    (96, ((5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4))),
    (128, ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4))),
)


def mobilenetv4(images: keras.KerasTensor) -> list[keras.KerasTensor]:
    """Maps of 64, 96 and 128 channels at strides 8, 16 and 32."""
    features = conv_norm(images, "mobilenetv4_conv_stem", "mobilenetv4_bn1", 32, kernel=3, stride=2)
    for stage, (strided_filters, filters) in enumerate(_CONV_STAGES):
        name = f"mobilenetv4_blocks_{stage}"
        features = conv_norm(features, f"{name}_0_conv", f"{name}_0_bn1", strided_filters, kernel=3, stride=2)
        features = conv_norm(features, f"{name}_1_conv", f"{name}_1_bn1", filters)
    maps = [features]
    for stage, (filters, blocks) in enumerate(_BOTTLENECK_STAGES, start=len(_CONV_STAGES)):
        for index, block in enumerate(blocks):
            name = f"mobilenetv4_blocks_{stage}_{index}"
            features = _bottleneck(features, name, block, filters, stride=1 if index else 2)
        maps.append(features)
    return maps


def _bottleneck(
    inputs: keras.KerasTensor, name: str, block: tuple[int, int, int], filters: int, stride: int
) -> keras.KerasTensor:
    """A universal inverted bottleneck. A kernel of 0 leaves that depthwise convolution out."""

    def names(part: str) -> tuple[str, str]:
        return f"{name}_{part}_conv", f"{name}_{part}_bn"

    start_kernel, middle_kernel, expansion = block
    features = inputs
    if start_kernel:
        features = conv_norm(features, *names("dw_start"), None, start_kernel, activation=None)
    features = conv_norm(features, *names("pw_exp"), inputs.shape[-1] * expansion)
    if middle_kernel:
        features = conv_norm(features, *names("dw_mid"), None, middle_kernel, stride)
    features = conv_norm(features, *names("pw_proj"), filters, activation=None)
    return keras.layers.Add(name=f"{name}_add")([inputs, features]) if stride == 1 else features
