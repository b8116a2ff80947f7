"""CSTD's settings, which default to the paper's, and its presets. `cstd` follows the paper; the others are ours."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from tfdefect.config.base import Config, flatten
from tfdefect.config.fields import Count, Index, NonNegative, Positive, Settings, setting
from tfdefect.config.sections import AugmentSettings, ModelSettings
from tfdefect.errors import UserError
from tfdefect.ops.anchors import CSTD_PAPER_SHAPES, kmeans_anchor_shapes

Side = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]
Size = Annotated[tuple[Side, Side], BeforeValidator(lambda side: (side, side) if isinstance(side, int) else side)]
Anchors = Annotated[tuple[tuple[Positive, Positive], ...], Field(min_length=9, max_length=9)]
Backbone = Literal["swin_t", "mobilenetv4", "resnet50", "vgg16", "darknet53", "tiny"]


class CstdModelSettings(ModelSettings):
    backbone: Backbone | Annotated[str, Field(pattern=r"\.keras$")] = setting(
        "swin_t", "A built-in backbone, or a `.keras` file. `darknet53` and `tiny` need `model.pretrained=false`."
    )
    size: Size | None = setting((640, 640), "Input size [height, width], in multiples of 32; null: as the photos.")
    long_side: Side = setting(640, "The longest side of the input, where `model.size` is null.")
    neck_width: int = setting(128, "FPN/PAN channels at stride 8; doubled at 16 and at 32.", ge=8, multiple_of=8)
    neck_depth: Count = setting(4, "3×3 convolutions in an ELAN block of the neck.")
    head: Literal["attention", "plain", "coupled_attention", "coupled"] = setting(
        "attention", "A decoupled head with or without attention; or one branch for all outputs, with or without it."
    )
    head_width: int = setting(128, "Channels of the head.", ge=16)
    head_depth: Count = setting(2, "3×3 convolutions in a branch of the head.")
    anchors: Anchors | None = setting(None, "Nine anchor [width, height] pairs in input pixels; null: by k-means.")


class CstdLossSettings(Settings):
    box_weight: NonNegative = setting(2.0, "Weight of the box regression loss (CIoU).")
    class_weight: NonNegative = setting(1.0, "Weight of the classification loss (focal).")
    confidence_weight: NonNegative = setting(1.0, "Weight of the objectness loss (binary cross-entropy).")
    gamma: NonNegative = setting(2.0, "Focusing parameter γ of the focal loss.")
    mu: Positive = setting(5.0, "μ of the cost factor φ, which weights small objects up.")
    beta: float = setting(4.0, "β of the cost factor φ.")
    class_cost: bool = setting(True, "Weight the classification loss by φ.")
    confidence_cost: bool = setting(True, "Weight the objectness loss by φ.")
    confidence_target: Literal["binary", "iou"] = setting("binary", "Objectness target: 1, or the predicted box's IoU.")
    iou_epochs: Index = setting(5, "Label assignment: epochs of IoU matching before ATSS takes over.")
    least_side: NonNegative = setting(0.0, "Minimum box side for ATSS in pixels, so that a tiny box covers some cells.")


class CstdConfig(Config):
    detector_class = "tfdefect.detectors.cstd:Cstd"
    former_defaults: ClassVar = {
        "model.gates": "sigmoid",
        "loss.least_side": 0,
        "tiles.closer_share": 0,
        "detect.vote": False,
        "detect.flips": False,
        "detect.views": "tiled",
        "detect.unfamiliar_share": 0,
    }

    family: Literal["cstd"] = "cstd"
    model: CstdModelSettings = CstdModelSettings()
    loss: CstdLossSettings = CstdLossSettings()

    def anchor_shapes(self) -> np.ndarray:
        return np.array(self.model.anchors or CSTD_PAPER_SHAPES)

    def with_input_size_for(self, photo_sizes: np.ndarray) -> Self:
        from tfdefect.ops.letterbox import input_size_for  # OpenCV is slow to import

        return self.with_settings({"model.size": self.model.size or input_size_for(photo_sizes, self.model.long_side)})

    def with_anchors_for(self, box_sizes: np.ndarray, source: Config | None) -> Self:
        inherited = source.model.anchors if isinstance(source, CstdConfig) else None
        return self.with_settings({"model.anchors": self.model.anchors or inherited or kmeans_anchor_shapes(box_sizes)})

    @property
    def backbone_file(self) -> str | None:
        return self.model.backbone if self.model.backbone.endswith(".keras") else None

    @property
    def has_large_backbone(self) -> bool:
        return self.model.backbone not in ("mobilenetv4", "tiny", self.backbone_file)

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        changes = dict(flatten(settings))
        # A resumed run repeats its old long side, which is no change.
        new_long_side = changes.get("model.long_side", self.model.long_side) != self.model.long_side
        if new_long_side and self.model.size is not None and "model.size" not in changes:
            raise UserError("model.long_side has no effect while model.size is set. Add model.size=null, or change it.")
        return super().with_settings(changes)


CSTD = CstdConfig(
    preset="cstd",
    model=CstdModelSettings(gates="identity"),
    augment=AugmentSettings(flip=0.5, zoom=0.4, brightness=0.3, contrast=0.3, saturation=0.4, mosaic=0.5),
)
CSTD_PLUS = CSTD.derive(
    "cstd-plus",
    model={"size": None},
    loss={"confidence_target": "iou", "iou_epochs": 0},
    train={"epochs": 100, "max_steps": 100_000, "batch_size": 8, "rate": 1e-3, "backbone_rate": 0.1, "average": 0.995},
    augment={"flip_vertical": 0.5, "transpose": 0.25, "zoom": 0.5, "mosaic": 0.7, "focus": 0.75, "settle": 0.15},
    tiles={"train": None, "closer_share": 0.6},
    detect={"vote": True, "flips": True, "views": "auto", "unfamiliar_share": 0.025},
)
CSTD_LITE = CSTD_PLUS.derive(
    "cstd-lite",
    model={
        "backbone": "mobilenetv4",
        "neck_width": 32,
        "neck_depth": 2,
        "head": "plain",
        "head_width": 48,
        "head_depth": 1,
    },
    loss={"box_weight": 5, "least_side": 16},
    train={"epochs": 150, "max_steps": 40_000, "batch_size": 4, "rate": 2e-3, "backbone_rate": 0.25},
    augment={"zoom": 0.35},
    detect={"flips": False},
)
DEMO = CSTD_PLUS.derive(
    "demo",
    model={
        "backbone": "tiny",
        "pretrained": False,
        "neck_width": 24,
        "neck_depth": 1,
        "head_width": 32,
        "head_depth": 1,
    },
    train={"epochs": 6, "batch_size": 8, "rate": 4e-3, "backbone_rate": 1, "warmup_epochs": 1, "average": 0.99},
    augment={"flip_vertical": 0, "transpose": 0, "zoom": 0.2, "mosaic": 0.5},
    tiles={"closer_share": 0},
    detect={"flips": False},
)

PRESETS = (CSTD, CSTD_PLUS, CSTD_LITE, DEMO)
