"""The improved SSD's settings and presets, which follow the paper."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from tfdefect.config.base import Config
from tfdefect.config.fields import NonNegative, Positive, Settings, Share, setting
from tfdefect.config.sections import AugmentSettings, DetectSettings, ModelSettings, TrainSettings
from tfdefect.ops.anchors import ssd_levels


class SsdModelSettings(ModelSettings):
    size: tuple[Literal[300], Literal[300]] = setting((300, 300), "Input size, which is fixed. Photos are stretched.")
    fusion: bool = setting(True, "Feature fusion by a bidirectional FPN.")
    cbam: tuple[Literal["F1", "F2", "F3", "F4"], ...] = setting(("F3", "F4"), "The maps that get CBAM attention.")
    anchor_sizes: tuple[Positive, ...] = setting(
        (21, 45, 99, 153, 207, 261, 315), "Default box (prior) sizes in input pixels.", min_length=7, max_length=7
    )

    @model_validator(mode="after")
    def _shallow_cbam_needs_fusion(self) -> Self:
        if not self.fusion and {"F1", "F2"} & set(self.cbam):
            raise ValueError("cbam on F1 or F2 needs fusion=true: without fusion those maps do not exist")
        return self


class SsdLossSettings(Settings):
    focal: bool = setting(True, "Focal loss; false: cross-entropy with hard-negative mining.")
    gamma: NonNegative = setting(2.0, "Focusing parameter γ of the focal loss.")
    alpha: Share = setting(0.25, "Weight α of objects in the focal loss; background gets 1 − α.")
    focal_weight: NonNegative = setting(1.0, "Weight of the focal loss against the box loss; 1/α undoes α for objects.")


class SsdConfig(Config):
    detector_class = "tfdefect.detectors.ssd:Ssd"
    stretch = True
    former_defaults: ClassVar = {"model.gates": "sigmoid", "loss.focal_weight": 1}

    family: Literal["ssd"] = "ssd"
    model: SsdModelSettings = SsdModelSettings()
    loss: SsdLossSettings = SsdLossSettings()

    def anchor_shapes(self) -> np.ndarray:
        return np.concatenate([level.shapes for level in ssd_levels(self.model.anchor_sizes)])


SSD = SsdConfig(
    preset="ssd",
    model=SsdModelSettings(gates="identity"),
    loss=SsdLossSettings(focal_weight=4),
    train=TrainSettings(epochs=250, frozen_share=0.2, optimizer="sgd", rate=2e-3, momentum=0.937, weight_decay=5e-4),
    augment=AugmentSettings(flip=0.5, translate=0.1, brightness=0.3),
    detect=DetectSettings(nms_iou=0.45),
)
SSD_BASELINE = SSD.derive("ssd-baseline", model={"fusion": False, "cbam": ()}, loss={"focal": False})

PRESETS = (SSD, SSD_BASELINE)
