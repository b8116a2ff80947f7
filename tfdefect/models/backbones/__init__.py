"""Feature extractors, as functional models named "backbone". Input is RGB, normalised with ImageNet's statistics."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import keras

from tfdefect.errors import UserError
from tfdefect.models.backbones import darknet, mobilenet, resnet, swin, vgg
from tfdefect.models.backbones.checkpoint import find_checkpoint, load_checkpoint

_VGG16_REPOSITORY = "timm/vgg16.tv_in1k"


@dataclass(frozen=True)
class Architecture:
    """How to build a backbone, and where its ImageNet weights are."""

    maps: Callable[[keras.KerasTensor], list[keras.KerasTensor]]
    repository: str | None = None  # on the Hugging Face hub
    new_layers: tuple[str, ...] = ()  # layers that the checkpoint does not cover


ARCHITECTURES = {
    "swin_t": Architecture(swin.swin_t, "timm/swin_tiny_patch4_window7_224.ms_in1k", swin.NEW_LAYERS),
    "mobilenetv4": Architecture(mobilenet.mobilenetv4, "timm/mobilenetv4_conv_small.e2400_r224_in1k"),
    "resnet50": Architecture(resnet.resnet50, "timm/resnet50.a1_in1k"),
    "vgg16": Architecture(vgg.vgg16, _VGG16_REPOSITORY),
    "darknet53": Architecture(darknet.darknet53),
    "tiny": Architecture(darknet.tiny),
}


def build_backbone(
    name: str, size: tuple[int, int], pretrained: bool, weights_folder: Path | None = None
) -> keras.Model:
    """One of CSTD's built-in backbones.

    Args:
        name: A key of `ARCHITECTURES`.
        size: The input's height and width, in multiples of 32.
        pretrained: Load ImageNet weights, from `weights_folder` if given and else from the hub.

    Returns:
        A model from ImageNet-normalised [B,H,W,3] images to three maps, at strides 8, 16 and 32.

    Example:
        >>> backbone = tfdefect.build_backbone("resnet50", (640, 640), pretrained=True)
    """
    if name not in ARCHITECTURES:
        raise UserError(f"Unknown backbone {name!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    if any(side <= 0 or side % 32 for side in size):
        raise UserError(f"The input's height and width must be multiples of 32, not {size[0]} and {size[1]}.")
    architecture = ARCHITECTURES[name]
    checkpoint = None
    if pretrained:
        if architecture.repository is None:
            raise UserError(f"No ImageNet weights come with the {name} backbone. Set `pretrained` to false.")
        checkpoint = find_checkpoint(architecture.repository, weights_folder)
    images = keras.Input((*size, 3), name="backbone_images")
    model = keras.Model(images, architecture.maps(images), name="backbone")
    if checkpoint:
        load_checkpoint(model, checkpoint, name, architecture.new_layers)
    return model


def build_ssd_trunk(pretrained: bool, weights_folder: Path | None = None) -> keras.Model:
    """A model from [B,300,300,3] images to a dict of VGG16's maps: pool1 to pool4, conv4_3 and fc7."""
    checkpoint = find_checkpoint(_VGG16_REPOSITORY, weights_folder) if pretrained else None
    images = keras.Input((300, 300, 3), name="backbone_images")
    model = keras.Model(images, vgg.ssd_trunk(images), name="backbone")
    if checkpoint:
        load_checkpoint(model, checkpoint, "vgg16", derive=vgg.subsample_classifier)
    return model
