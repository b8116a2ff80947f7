"""Named recipes. `ssd`, `ssd-baseline` and `cstd` follow the papers; the others are ours."""

from tfdefect.config import Augment, Config, CstdConfig, Detect, SsdConfig, Train, nearest
from tfdefect.errors import UserError


def _derive(base: Config, name: str, **sections: dict[str, object]) -> Config:
    return base.with_settings(sections).model_copy(update={"preset": name})


SSD = SsdConfig(
    preset="ssd",
    train=Train(epochs=250, frozen_share=0.2, optimizer="sgd", rate=2e-3, momentum=0.937, weight_decay=5e-4),
    augment=Augment(flip=0.5, translate=0.1, brightness=0.3),
    detect=Detect(nms_iou=0.45),
)
SSD_BASELINE = _derive(SSD, "ssd-baseline", model={"fusion": False, "cbam": ()}, loss={"focal": False})

CSTD = CstdConfig(
    preset="cstd", augment=Augment(flip=0.5, zoom=0.4, brightness=0.3, contrast=0.3, saturation=0.4, mosaic=0.5)
)
CSTD_PLUS = _derive(
    CSTD,
    "cstd-plus",
    model={"size": None},
    loss={"confidence_target": "iou", "iou_epochs": 0},
    train={"epochs": 100, "batch_size": 8, "rate": 1e-3, "backbone_rate": 0.1, "average": 0.995},
    augment={"flip_vertical": 0.5, "transpose": 0.25, "zoom": 0.5, "mosaic": 0.7, "focus": 0.75, "settle": 0.15},
    tiles={"train": None},
    detect={"vote": True, "flips": True},
)
CSTD_LITE = _derive(
    CSTD_PLUS,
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
    train={"epochs": 150, "batch_size": 4, "rate": 2e-3, "backbone_rate": 0.25},
    augment={"zoom": 0.35},
    detect={"flips": False},
)
DEMO = _derive(
    CSTD_PLUS,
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
    detect={"flips": False},
)

PRESETS = {config.preset: config for config in (SSD, SSD_BASELINE, CSTD, CSTD_PLUS, CSTD_LITE, DEMO)}


def preset(name: str) -> Config:
    if name not in PRESETS:
        raise UserError(
            f"'{name}' is not a preset. Did you mean '{nearest(name, list(PRESETS))}'? There are: {', '.join(PRESETS)}."
        )
    return PRESETS[name]
