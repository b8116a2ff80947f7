"""Typed, frozen settings. Field defaults are the papers'; `presets` holds the named recipes."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from tfdefect.errors import UserError

CANDIDATES = 3000  # best (anchor, class) pairs of an image that go into NMS

# What the runs of version 0.1 did, by family, where they had no setting for it.
ABSENT_IN_0_1 = {"cstd": {"loss.least_side": 0, "detect.vote": False, "detect.flips": False}}

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Side = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]


def _square_if_single(value: Any) -> Any:
    return (value, value) if isinstance(value, int) else value


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Model(Settings):
    pretrained: bool = True  # start the backbone from ImageNet weights
    weights_folder: Path | None = None  # where those weights are, instead of the hub


class CstdModel(Model):
    backbone: Literal["swin_t", "mobilenetv4", "resnet50", "vgg16", "darknet53", "tiny"] = "swin_t"
    # (height, width); null follows the data's aspect ratio, up to `long_side`
    size: Annotated[tuple[Side, Side], BeforeValidator(_square_if_single)] | None = (640, 640)
    long_side: Side = 640
    neck_width: Annotated[int, Field(ge=8, multiple_of=8)] = 128  # channels at stride 8; doubled at 16 and at 32
    neck_depth: Count = 4  # 3×3 convolutions in an ELAN block
    head: Literal["attention", "plain", "coupled"] = "attention"
    head_width: Annotated[int, Field(ge=16)] = 128
    head_depth: Count = 2  # 3×3 convolutions in a branch
    # nine (width, height) pairs in input pixels; null fits them to the training boxes
    anchors: Annotated[tuple[tuple[Positive, Positive], ...], Field(min_length=9, max_length=9)] | None = None


class SsdModel(Model):
    size: tuple[Literal[300], Literal[300]] = (300, 300)
    fusion: bool = True
    cbam: tuple[Literal["F1", "F2", "F3", "F4"], ...] = ("F3", "F4")
    anchor_sizes: Annotated[tuple[Positive, ...], Field(min_length=7, max_length=7)] = (21, 45, 99, 153, 207, 261, 315)

    @model_validator(mode="after")
    def _shallow_cbam_needs_fusion(self) -> Self:
        if not self.fusion and {"F1", "F2"} & set(self.cbam):
            raise ValueError("cbam on F1 or F2 needs fusion=true: without fusion those maps do not exist")
        return self


class CstdLoss(Settings):
    box_weight: NonNegative = 2.0
    class_weight: NonNegative = 1.0
    confidence_weight: NonNegative = 1.0
    gamma: NonNegative = 2.0
    mu: Positive = 5.0
    beta: float = 4.0
    class_cost: bool = True  # false: plain focal loss
    confidence_cost: bool = True  # false: plain binary cross-entropy
    confidence_target: Literal["binary", "iou"] = "binary"  # iou: the predicted box's overlap with its label
    iou_epochs: Annotated[int, Field(ge=0)] = 5  # epochs of plain IoU matching before ATSS
    least_side: NonNegative = 0.0  # pixels; ATSS takes a smaller box to be this large, so that it covers some cells


class SsdLoss(Settings):
    focal: bool = True  # false: cross-entropy with hard-negative mining
    gamma: NonNegative = 2.0
    alpha: Share = 0.25


class Augment(Settings):
    flip: Share = 0.0
    flip_vertical: Share = 0.0
    transpose: Share = 0.0  # with the two flips, this gives quarter turns
    zoom: Annotated[float, Field(ge=0, le=1.5)] = 0.0  # scale by e^±zoom
    translate: Annotated[float, Field(ge=0, le=0.5)] = 0.0  # share of the view's side
    brightness: Share = 0.0
    contrast: Share = 0.0
    saturation: Share = 0.0
    mosaic: Share = 0.0
    focus: Share = 0.0  # share of views that are cropped around an object, small ones first
    settle: Share = 0.0  # last share of the run, without mosaics


class Tiles(Settings):
    train: bool | None = False  # train on crops of large photos; null: when shrinking would erase the boxes
    scale: Annotated[float, Field(gt=0, le=1)] = 1.0  # input pixels per photo pixel
    whole_share: Share = 0.25
    empty_share: Share = 0.15  # tiles placed anywhere, rather than on an object


class Data(Settings):
    format: str | None = None  # needed only where two label formats fit
    val_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    split_seed: Annotated[int, Field(ge=0)] = 0
    group_by: str | None = None
    folds: Annotated[int, Field(ge=0)] = 0
    fold: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.folds == 1 or self.fold >= max(self.folds, 1):
            raise ValueError("folds is 0 or at least 2, and fold counts from 0 to folds - 1")
        return self


class Train(Settings):
    epochs: Count = 36
    batch_size: Count = 16  # photos an update, over all devices
    accumulate: Count = 1  # passes that a batch is cut into, to fit memory
    optimizer: Literal["adamw", "sgd"] = "adamw"
    rate: Positive = 1e-4
    backbone_rate: NonNegative = 1.0  # as a multiple of `rate`
    final_rate: Share = 0.01  # as a multiple of `rate`
    warmup_epochs: NonNegative = 3.0
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegative = 0.05
    clip_norm: Positive = 10.0
    average: Annotated[float, Field(ge=0, lt=1)] = 0.0  # decay of the weight average; 0 keeps the latest weights
    start_from: Path | None = None  # a finished run whose weights are kept where they fit
    frozen_share: Share | None = None  # first share of the epochs with the backbone frozen; null: 1 with start_from
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    validate_every: Count | None = None  # epochs; null validates about ten times

    @model_validator(mode="after")
    def _passes_are_equal(self) -> Self:
        if self.batch_size % self.accumulate:
            raise ValueError(f"batch_size={self.batch_size} must be a multiple of accumulate={self.accumulate}")
        return self


class Detect(Settings):
    score_floor: Annotated[float, Field(gt=0, lt=1)] = 0.001
    nms_iou: Share = 0.6
    vote: bool = False  # move each box to the mean of those that NMS drops for it
    flips: bool = False  # also look at the photo flipped as in training, and average the two; takes twice as long
    max_detections: Annotated[int, Field(ge=1, le=CANDIDATES)] = 300
    recall: Annotated[float, Field(gt=0, le=1)] | None = None  # choose thresholds for this recall, not for best F1
    defect_classes: tuple[str, ...] | None = None  # null: every class but one named "insulator"


class Machine(Settings):
    """How the work is carried out. These may differ when a run resumes."""

    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    xla: bool | None = None  # null: on a GPU
    cache_megabytes: Annotated[int, Field(ge=0)] = 2048  # decoded photos kept in memory
    checkpoint_minutes: NonNegative = 5.0


class Config(Settings):
    preset: str
    model: CstdModel | SsdModel
    loss: CstdLoss | SsdLoss
    train: Train = Train()
    augment: Augment = Augment()
    tiles: Tiles = Tiles()
    data: Data = Data()
    detect: Detect = Detect()
    machine: Machine = Machine()

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted name, as plain JSON values."""
        return dict(flatten(self.model_dump(mode="json")))

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with `settings` changed; they are nested or named like `train.epochs`."""
        values, known = self.model_dump(), [key for key in self.flat() if "." in key]
        changes = dict(flatten(settings))
        for key, value in changes.items():
            if key not in known:
                raise UserError(f"'{key}' is not a setting of {self.preset}. Did you mean '{nearest(key, known)}'?")
            section, name = key.split(".")
            values[section][name] = value
        if (
            "model.long_side" in changes
            and "model.size" not in changes
            and self._fixes_size(changes["model.long_side"])
        ):
            raise UserError("model.long_side has no effect while model.size is set. Add model.size=null, or change it.")
        try:
            return self.model_validate(values)
        except ValidationError as error:
            raise UserError(_describe(error)) from None

    def _fixes_size(self, long_side: object) -> bool:
        """Whether a new `long_side` would be overruled. A resumed run repeats its old one, which is no change."""
        return self.model.size is not None and long_side != getattr(self.model, "long_side", None)


class CstdConfig(Config):
    family: Literal["cstd"] = "cstd"
    model: CstdModel = CstdModel()
    loss: CstdLoss = CstdLoss()


class SsdConfig(Config):
    family: Literal["ssd"] = "ssd"
    model: SsdModel = SsdModel()
    loss: SsdLoss = SsdLoss()


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nearest(name: str, known: list[str]) -> str:
    """The known name most like `name`, also when its section is missing or wrong."""

    def likeness(candidate: str) -> tuple[float, float]:
        leaves = difflib.SequenceMatcher(None, name.split(".")[-1], candidate.split(".")[-1])
        return leaves.ratio(), difflib.SequenceMatcher(None, name, candidate).ratio()

    return max(known, key=likeness)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    try:
        values = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"{path}: cannot be read as YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path}: expected lines of the form 'name: value'")
    return values


def read_changes(path: Path) -> dict[str, Any]:
    """The settings in a user's file, by dotted name. A run's config.yaml, known by its `family`, repeats that run."""
    changes = dict(flatten(read_yaml(path)))
    family = changes.pop("family", None)  # the preset decides it
    return {**ABSENT_IN_0_1.get(str(family), {}), **changes}


def read_config(path: Path) -> Config:
    """A complete config, as a run folder stores it. It does not depend on today's presets."""
    return parse_config(read_yaml(path), str(path))


def parse_config(values: Mapping[str, Any], source: str) -> Config:
    try:
        return (SsdConfig if values.get("family") == "ssd" else CstdConfig).model_validate(values)
    except ValidationError as error:
        raise UserError(f"{source}: {_describe(error)}") from None


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    name = ".".join(str(part) for part in first["loc"][:2])
    if first["type"] == "value_error":
        return f"{name}: {first['msg'].removeprefix('Value error, ')}"
    return f"{name} cannot be {first['input']!r}. {first['msg']}."
