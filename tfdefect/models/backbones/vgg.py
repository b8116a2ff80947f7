"""VGG16 (Simonyan and Zisserman, 2015), as a backbone and as the trunk of the SSD."""

from collections.abc import Mapping

import keras
import numpy as np

from tfdefect.layers.dilated import DilatedConv

# Each stage's width, and where its convolutions sit in the checkpoint's `features` list.
_STAGES = ((64, (0, 2)), (128, (5, 7)), (256, (10, 12, 14)), (512, (17, 19, 21)), (512, (24, 26, 28)))


def vgg16(images: keras.KerasTensor) -> list[keras.KerasTensor]:
    """conv4_3, conv5_3 and pool5: maps of 512 channels at strides 8, 16 and 32."""
    maps = _convolutions(images)
    return [maps["conv4_3"], maps["conv5_3"], keras.layers.MaxPooling2D(2, name="vgg16_pool5")(maps["conv5_3"])]


def ssd_trunk(images: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
    """From 300×300 images: pool1 to pool4 (150, 75, 38 and 19 cells a side), conv4_3 (38) and fc7 (19)."""
    maps = _convolutions(images)
    features = keras.layers.MaxPooling2D(3, strides=1, padding="same", name="vgg16_pool5")(maps["conv5_3"])
    features = _conv(features, "vgg16_fc6", 1024, dilation=6)
    maps["fc7"] = _conv(features, "vgg16_fc7", 1024, kernel=1)
    return {name: maps[name] for name in ("pool1", "pool2", "pool3", "pool4", "conv4_3", "fc7")}


def subsample_classifier(checkpoint: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """fc6 and fc7 of the SSD: every fourth unit of the classifier, and every third tap of its 7×7 kernel."""
    return {
        "fc6.weight": checkpoint["pre_logits.fc1.weight"][::4, :, ::3, ::3],
        "fc6.bias": checkpoint["pre_logits.fc1.bias"][::4],
        "fc7.weight": checkpoint["pre_logits.fc2.weight"][::4, ::4],
        "fc7.bias": checkpoint["pre_logits.fc2.bias"][::4],
    }


def _convolutions(features: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
    """conv1_1 to conv5_3 and the four pools between them, by their usual names."""
    maps = {}
    for stage, (width, positions) in enumerate(_STAGES, start=1):
        for index, position in enumerate(positions, start=1):
            features = maps[f"conv{stage}_{index}"] = _conv(features, f"vgg16_features_{position}", width)
        if stage < len(_STAGES):
            pool = keras.layers.MaxPooling2D(2, padding="same", name=f"vgg16_pool{stage}")  # 75 gives 38, not 37
            features = maps[f"pool{stage}"] = pool(features)
    return maps


def _conv(
    features: keras.KerasTensor, name: str, filters: int, kernel: int = 3, dilation: int = 1
) -> keras.KerasTensor:
    # With no normalisation, the default initialiser would let the signal fade through thirteen layers.
    options = {"padding": "same", "activation": "relu", "kernel_initializer": "he_uniform"}
    layer_class = DilatedConv if dilation > 1 else keras.layers.Conv2D
    return layer_class(filters, kernel, dilation_rate=dilation, name=name, **options)(features)
