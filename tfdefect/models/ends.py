"""The two ends that every network shares: the photo going in, and the [B,A,k] predictions coming out."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import KerasTensor, layers

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_STD = np.array([0.229, 0.224, 0.225])


def image_input(size: tuple[int, int]) -> tuple[KerasTensor, KerasTensor]:
    """A float [B,H,W,3] RGB input from 0 to 255, and the same normalised as ImageNet backbones expect."""
    images = keras.Input((*size, 3), name="images")
    scale, offset = 1 / (255 * IMAGENET_STD), -IMAGENET_MEAN / IMAGENET_STD
    return images, layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32", name="normalise")(images)


def predict_per_anchor(
    maps: Sequence[KerasTensor], anchors: Sequence[int], bias: Sequence[float], name: str, kernel_size: int = 1
) -> KerasTensor:
    """Float32 [B,A,k] from a convolution on each map, for its number of `anchors` a cell; starts near `bias` [k]."""
    flat = []
    for level, (features, count) in enumerate(zip(maps, anchors, strict=True)):
        values = layers.Conv2D(
            count * len(bias),
            kernel_size,
            padding="same",
            kernel_initializer=keras.initializers.VarianceScaling(0.01, distribution="uniform"),
            bias_initializer=keras.initializers.Constant(list(bias) * count),
            name=f"{name}_{level}",
        )(features)
        rows = features.shape[1] * features.shape[2] * count
        flat.append(layers.Reshape((rows, len(bias)), name=f"{name}_{level}_flat")(values))
    return layers.Concatenate(axis=1, dtype="float32", name=name)(flat)
