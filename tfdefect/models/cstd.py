"""CSTD's network: backbone, neck, and an attention head with three branches."""

import math

import keras
from keras import KerasTensor

from tfdefect.config.cstd import CSTD, CstdModelSettings
from tfdefect.layers.attention import attention_block
from tfdefect.models.backbones import build_backbone
from tfdefect.models.backbones.custom import load_backbone, takes_raw_pixels
from tfdefect.models.neck import cbs, pan_neck
from tfdefect.models.prediction_head import predict_per_anchor
from tfdefect.models.preprocessing import image_input

ANCHORS_PER_CELL = 3
CONFIDENCE_PRIOR = 0.01
BRANCHES = ("boxes", "classes", "confidence")


def build_cstd(
    num_classes: int, settings: CstdModelSettings | None = None, backbone: keras.Model | None = None
) -> keras.Model:
    """CSTD's network, without anchors, losses or decoding.

    Args:
        num_classes: K, without background.
        settings: The `model` section of a CSTD preset, with its `size` set. By default the paper's.
        backbone: Your own model from ImageNet-normalised images to a list of three maps, at strides 8, 16 and 32.

    Returns:
        A model from float [B,H,W,3] RGB, 0 to 255, to raw `boxes` [B,A,4], `classes` [B,A,K] and `confidence` [B,A,1].

    Example:
        >>> network = tfdefect.build_cstd(3, tfdefect.preset("cstd").model)
    """
    settings = settings or CSTD.model
    if settings.size is None:
        raise ValueError("settings.size must be given: there is no data here for it to follow")
    images, normalised = image_input(settings.size)
    if backbone is None and settings.backbone.endswith(".keras"):
        backbone = load_backbone(settings.backbone, settings.size)
        normalised = images if takes_raw_pixels(backbone) else normalised
    elif backbone is None:
        backbone = build_backbone(settings.backbone, settings.size, settings.pretrained, settings.weights_folder)
    maps = pan_neck(backbone(normalised), settings.neck_width, settings.neck_depth)
    heads = [_head(features, settings, f"head{level}") for level, features in enumerate(maps)]

    biases = {
        "boxes": [0.0] * 4,
        "classes": [0.0] * num_classes,
        "confidence": [math.log(CONFIDENCE_PRIOR / (1 - CONFIDENCE_PRIOR))],
    }
    anchors = [ANCHORS_PER_CELL] * len(maps)
    outputs = {name: predict_per_anchor([head[name] for head in heads], anchors, biases[name], name) for name in biases}
    return keras.Model(images, outputs, name="cstd")


def _head(features: KerasTensor, settings: CstdModelSettings, name: str) -> dict[str, KerasTensor]:
    """The features that each branch predicts from; the coupled head gives all three the same."""
    features = cbs(features, settings.head_width, 1, f"{name}_stem")
    if settings.head in ("attention", "coupled_attention"):
        features = attention_block(features, name, use_max=False, form=settings.gates)

    def tower(branch: str) -> KerasTensor:
        output = features
        for index in range(settings.head_depth):
            output = cbs(output, settings.head_width, 3, f"{name}_{branch}{index}")
        return output

    if settings.head in ("coupled", "coupled_attention"):
        return dict.fromkeys(BRANCHES, tower("shared"))
    return {branch: tower(branch) for branch in BRANCHES}
