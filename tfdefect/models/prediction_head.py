"""The last convolutions of every network, which give each anchor's predictions."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers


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
