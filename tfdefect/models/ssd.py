"""The improved SSD's network: VGG16, bidirectional fusion of four taps, CBAM, and SSD300's extra layers."""

import math

import keras
from keras import KerasTensor, layers

from tfdefect.config.ssd import SSD, SsdModelSettings
from tfdefect.layers.attention import attention_block
from tfdefect.layers.norm import L2Norm
from tfdefect.layers.resize import BilinearResize
from tfdefect.models.backbones import build_ssd_trunk
from tfdefect.models.prediction_head import predict_per_anchor
from tfdefect.models.preprocessing import image_input
from tfdefect.ops.anchors import ssd_levels

FUSION_WIDTH = 256
# (width, stride, padding) of the blocks that give the 10, 5, 3 and 1 cell maps
EXTRAS = ((512, 2, "same"), (256, 2, "same"), (256, 1, "valid"), (256, 1, "valid"))


def build_ssd(num_classes: int, settings: SsdModelSettings | None = None) -> keras.Model:
    """The improved SSD's network, without anchors, losses or decoding.

    Args:
        num_classes: K, without background.
        settings: The `model` section of an SSD preset. By default the paper's.

    Returns:
        A model from float [B,300,300,3] RGB, 0 to 255, to raw `boxes` [B,8732,4] and `classes` [B,8732,K+1], with
        background first.

    Example:
        >>> network = tfdefect.build_ssd(3, tfdefect.preset("ssd-baseline").model)
    """
    settings = settings or SSD.model
    images, normalised = image_input(settings.size)
    trunk = build_ssd_trunk(settings.pretrained, settings.weights_folder)(normalised)

    def refine(features: KerasTensor, name: str) -> KerasTensor:
        if name not in settings.cbam:
            return features
        return attention_block(features, f"cbam_{name}", use_max=True, form=settings.gates)

    if settings.fusion:
        top_down = _top_down([trunk[f"pool{index}"] for index in (1, 2, 3, 4)])
        fused = [layers.Identity(name="F1")(top_down[0])]
        for index, lateral in enumerate(top_down[1:], start=1):
            # Only F3 and F4 are predicted from, so attention on F1 and F2 can only act through this path.
            finer = refine(fused[-1], f"F{index}") if index <= 2 else fused[-1]
            strided = layers.Conv2D(FUSION_WIDTH, 3, 2, "same", name=f"fusion_down{index}")(finer)
            fused.append(layers.Add(name=f"F{index + 1}")([lateral, strided]))
        first, second = fused[2:]
    else:
        first, second = L2Norm(name="conv4_3_norm")(trunk["conv4_3"]), trunk["fc7"]
    maps = [refine(first, "F3"), refine(second, "F4"), *_extras(trunk["fc7"])]

    anchors = [len(level.shapes) for level in ssd_levels(settings.anchor_sizes)]
    background = math.log(99 * num_classes)  # starts at a probability of 0.99
    biases = {"boxes": [0.0] * 4, "classes": [background] + [0.0] * num_classes}
    outputs = {name: predict_per_anchor(maps, anchors, bias, name, kernel_size=3) for name, bias in biases.items()}
    return keras.Model(images, outputs, name="ssd")


def _top_down(taps: list[KerasTensor]) -> list[KerasTensor]:
    maps = [
        layers.Conv2D(FUSION_WIDTH, 1, name=f"fusion_lateral{index}")(L2Norm(name=f"fusion_norm{index}")(tap))
        for index, tap in enumerate(taps, start=1)
    ]
    for index in (2, 1, 0):
        coarser = BilinearResize(maps[index].shape[1], name=f"fusion_resize{index + 1}")(maps[index + 1])
        maps[index] = layers.Add(name=f"fusion_up{index + 1}")([maps[index], coarser])
    return maps


def _extras(features: KerasTensor) -> list[KerasTensor]:
    maps = []
    for index, (width, stride, padding) in enumerate(EXTRAS):
        features = layers.Conv2D(width // 2, 1, activation="relu", name=f"extra{index}_reduce")(features)
        features = layers.Conv2D(width, 3, stride, padding, activation="relu", name=f"extra{index}")(features)
        maps.append(features)
    return maps
