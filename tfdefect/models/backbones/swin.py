"""Swin-T (Liu et al., 2021) for dense prediction."""

import keras
import numpy as np

from tfdefect.layers.swin import LayerNorm, PatchMerge, WindowAttention, erf_gelu

_EMBED_DIM = 96
_HEAD_DIM = 32
_DEPTHS = (2, 2, 6, 2)
_WINDOW_SIZE = 7
_DROP_PATH_RATE = 0.2  # of the last block; it rises linearly from 0

# The ImageNet classifier normalises only its last stage, so these two start as plain normalisations.
NEW_LAYERS = ("swin_t_stage2_norm", "swin_t_stage3_norm")


def swin_t(images: keras.KerasTensor) -> list[keras.KerasTensor]:
    """Stages 2 to 4, each through a LayerNorm: 192, 384 and 768 channels at strides 8, 16 and 32."""
    features = keras.layers.Conv2D(_EMBED_DIM, 4, strides=4, name="swin_t_patch_embed_proj")(images)
    features = LayerNorm(name="swin_t_patch_embed_norm")(features)
    drop_rates = iter(np.linspace(0, _DROP_PATH_RATE, sum(_DEPTHS)).tolist())
    maps = []
    for stage, depth in enumerate(_DEPTHS):
        name = f"swin_t_layers_{stage}"
        if stage:
            features = _downsample(features, f"{name}_downsample")
        for index in range(depth):
            features = _block(features, f"{name}_blocks_{index}", shifted=index % 2 == 1, drop_rate=next(drop_rates))
        maps.append(features)
    return [
        LayerNorm(name=name)(features) for features, name in zip(maps[1:], (*NEW_LAYERS, "swin_t_norm"), strict=True)
    ]


def _block(features: keras.KerasTensor, name: str, shifted: bool, drop_rate: float) -> keras.KerasTensor:
    width = features.shape[-1]
    attention = WindowAttention(width // _HEAD_DIM, _WINDOW_SIZE, shifted, name=f"{name}_attn")
    features = _add_branch(features, attention(LayerNorm(name=f"{name}_norm1")(features)), f"{name}_attn", drop_rate)
    branch = keras.layers.Dense(4 * width, erf_gelu, name=f"{name}_mlp_fc1")(LayerNorm(name=f"{name}_norm2")(features))
    branch = keras.layers.Dense(width, name=f"{name}_mlp_fc2")(branch)
    return _add_branch(features, branch, f"{name}_mlp", drop_rate)


def _add_branch(
    features: keras.KerasTensor, branch: keras.KerasTensor, name: str, drop_rate: float
) -> keras.KerasTensor:
    """Drop path: in training, each image loses the whole branch with probability `drop_rate`."""
    branch = keras.layers.Dropout(drop_rate, noise_shape=(None, 1, 1, 1), name=f"{name}_drop")(branch)
    return keras.layers.Add(name=f"{name}_add")([features, branch])


def _downsample(features: keras.KerasTensor, name: str) -> keras.KerasTensor:
    merged = LayerNorm(name=f"{name}_norm")(PatchMerge(name=f"{name}_merge")(features))
    return keras.layers.Dense(2 * features.shape[-1], use_bias=False, name=f"{name}_reduction")(merged)
