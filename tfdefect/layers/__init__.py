"""Keras layers. Maps are [B,H,W,C], and subclasses of Keras's layers take all their parents' arguments."""

from tfdefect.layers.attention import ChannelGate, SpatialGate
from tfdefect.layers.depthwise import DepthwiseConv
from tfdefect.layers.dilated import DilatedConv
from tfdefect.layers.norm import BatchNorm, L2Norm
from tfdefect.layers.resize import BilinearResize
from tfdefect.layers.swin import LayerNorm, PatchMerge, WindowAttention

__all__ = [
    "BatchNorm",
    "BilinearResize",
    "ChannelGate",
    "DepthwiseConv",
    "DilatedConv",
    "L2Norm",
    "LayerNorm",
    "PatchMerge",
    "SpatialGate",
    "WindowAttention",
]
