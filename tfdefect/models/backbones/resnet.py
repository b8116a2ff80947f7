"""ResNet50 (He et al., 2016), with the stride in each block's 3×3 convolution as its ImageNet weights expect."""

import keras

from tfdefect.models.backbones.blocks import conv_norm

_STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # bottleneck width, blocks


def resnet50(images: keras.KerasTensor) -> list[keras.KerasTensor]:
    """Maps of 512, 1,024 and 2,048 channels at strides 8, 16 and 32."""
    features = conv_norm(images, "resnet50_conv1", "resnet50_bn1", 64, kernel=7, stride=2)
    features = keras.layers.ZeroPadding2D(1, name="resnet50_pool_pad")(features)  # zeros never win after a ReLU
    features = keras.layers.MaxPooling2D(3, strides=2, name="resnet50_pool")(features)
    maps = []
    for stage, (width, depth) in enumerate(_STAGES, start=1):
        for index in range(depth):
            stride = 2 if stage > 1 and index == 0 else 1
            features = _bottleneck(features, f"resnet50_layer{stage}_{index}", width, stride)
        maps.append(features)
    return maps[1:]


def _bottleneck(inputs: keras.KerasTensor, name: str, width: int, stride: int) -> keras.KerasTensor:
    filters = 4 * width
    features = conv_norm(inputs, f"{name}_conv1", f"{name}_bn1", width)
    features = conv_norm(features, f"{name}_conv2", f"{name}_bn2", width, kernel=3, stride=stride)
    features = conv_norm(features, f"{name}_conv3", f"{name}_bn3", filters, activation=None)
    if inputs.shape[-1] != filters:
        shortcut = f"{name}_downsample"
        inputs = conv_norm(inputs, f"{shortcut}_0", f"{shortcut}_1", filters, stride=stride, activation=None)
    features = keras.layers.Add(name=f"{name}_add")([inputs, features])
    return keras.layers.Activation("relu", name=f"{name}_act")(features)
